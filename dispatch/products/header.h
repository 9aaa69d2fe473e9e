/* What a packed buffer of lq_linear says about itself. */
#ifndef LQ_DISPATCH_PRODUCTS_HEADER_H
#define LQ_DISPATCH_PRODUCTS_HEADER_H

#include <stddef.h>

#include "dispatch/checksum.h"

typedef struct lq_packed_header {
    char signature[24];
    uint32_t isa, features;
    int64_t experts, rows, cols;
    int64_t block_height, block_width;
    uint8_t type, scale_type, shift_type, is_stack, has_tensor_scales, unused[3];
    uint64_t checksum;
} lq_packed_header;

static inline uint64_t header_checksum(const lq_packed_header *h) {
    return checksum_of(h, offsetof(lq_packed_header, checksum));
}

#endif
