#include "checkpoints/encoding.h"

grid grid_of_scales(const encoding *e) {
    return scale_grid((grid){e->matrices, e->rows, e->cols, 0}, e->block, e->scale_type);
}

lq_tensor weight_view(const weight *w) {
    const encoding *e = w->coded;
    if (!e || !e->scale) return tensor_view(w->data.tensor, NULL);
    int64_t shape[] = {e->matrices, e->transposed ? e->cols : e->rows,
                       e->transposed ? e->rows : e->cols};
    return lq_view(NULL, e->code_type, 2 + e->stacked, shape + !e->stacked);
}

grid weight_grid(const weight *w) {
    lq_tensor view = weight_view(w);
    return w->coded ? grid_of_view(&view) : grid_of(w->data.tensor);
}

const char *weight_scheme(const weight *w) {
    const encoding *e = w->coded;
    bool mx = e->scale_type == LQ_E8M0 && e->block.rows == 1 && e->block.cols == least(32, e->cols);
    if (e->left) return "w4a4";
    if (e->code_type == LQ_E4M3 || e->code_type == LQ_E5M2) return mx ? "mxfp8" : "fp8";
    if (e->code_type == LQ_E2M1 && mx) return "mxfp4";
    if (e->code_type == LQ_E2M1 && e->scale_type == LQ_E4M3) return "nvfp4";
    return lq_type_name(e->code_type);
}
