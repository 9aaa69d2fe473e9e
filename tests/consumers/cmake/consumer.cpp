// Uses the header from C++, with a lambda for parallel_for.
#include <lanequant.h>

#include <iostream>
#include <vector>

int main() {
    lq_context context = LQ_CONTEXT_DEFAULTS;
    context.threads = 2;
    context.parallel_for = [](void *, int64_t count, lq_task *task, void *job) {
        while (count > 0) task(job, --count);
    };

    const int64_t rows = 4096, cols = 128;
    const std::vector<float> values(rows * cols, -896);
    std::vector<uint8_t> codes(rows * cols);
    std::vector<float> scales(rows);
    const lq_tensor x = lq_matrix(values.data(), LQ_F32, rows, cols);
    const lq_tensor y = lq_matrix(codes.data(), LQ_E4M3, rows, cols);
    const lq_tensor scale = lq_matrix(scales.data(), LQ_F32, rows, 1);
    const lq_block_quant_options options = LQ_BLOCK_QUANT_DEFAULTS;
    lq_error error;
    if (lq_block_quant(&context, &x, nullptr, &y, &scale, &options, &error) != LQ_OK) {
        std::cerr << error.message << '\n';
        return 1;
    }
    const bool right = codes == std::vector<uint8_t>(rows * cols, 0xFE) && // -448
                       scales == std::vector<float>(rows, 2);
    return right ? 0 : 1;
}
