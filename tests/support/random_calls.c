#include "support/random_calls.h"

#include <float.h>

#include "support/random.h"

static call with_further_options(call c) {
    if (is_flat(c.op) && one_in(3)) add_channel_scale(&c);
    if ((c.op == BLOCK_DEQUANT || c.op == MATMUL) && one_in(5)) add_e4m3_scales(&c);
    if (c.op == BLOCK_DEQUANT && !c.null_options && one_in(3))
        c.tensor_scale = one_in(2) ? random_f32(-20, 4) : PICK_REAL(0, -3, 1e-40f, FLT_MAX);
    if ((c.op == BLOCK_QUANT || c.op == MX_QUANT || c.op == NV_QUANT) && one_in(5)) add_search(&c);
    return c;
}

call random_call(operator_id op, int64_t elements) {
    return with_further_options(frozen_call(op, elements));
}

call random_call_of(operator_id op, int64_t rows, int64_t cols) {
    return with_further_options(frozen_call_of(op, rows, cols));
}
