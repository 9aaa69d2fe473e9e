/* 4-bit codes from scales that have been chosen. */
#ifndef LQ_KERNELS_SEARCH_ENCODE_H
#define LQ_KERNELS_SEARCH_ENCODE_H

#include "kernels/search/ties.h"

/* The spare entries that an array of scales needs at its end. */
enum { SCALE_SLACK = 2 * BATCH };

typedef struct {
    lq_type scale_type; /* f32, e8m0 or e4m3 */
    float tensor_scale;
    bool has_ties; /* whether the table below can be used */
    tie_table ties;
} scale_encoder;

INLINE void start_encoder(lq_type from, lq_type scale_type, float tensor_scale,
                          scale_encoder *encoder) {
    encoder->scale_type = scale_type;
    encoder->tensor_scale = tensor_scale;
    encoder->has_ties = scale_type == LQ_E4M3 && find_ties(from, tensor_scale, &encoder->ties);
}

/* y = encode0(x / (scale * tensor_scale)), as int4 or e2m1, for a piece whose blocks are one row
 * high. The scales are in row-major order, and may have any value. Writes into their slack. */
#define encode_piece PER_TIER(lq_encode_piece)
void encode_piece(const scale_encoder *encoder, const piece *p, uint8_t *scales);

#endif
