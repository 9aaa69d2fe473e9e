/* The search works on a group of up to LANES blocks at once, with one block in each lane. No sum
 * then crosses lanes, so the order of its terms is the same at every vector width. */
#ifndef LQ_KERNELS_SEARCH_GROUP_H
#define LQ_KERNELS_SEARCH_GROUP_H

#include "kernels/elementwise/operands.h"

/* Wider blocks are loaded in several chunks. */
enum { CHUNK = 128 };

/* Where the lanes find their blocks in one array, and what to do to the values. */
typedef struct {
    vi mask;              /* of the bits to keep */
    vf factor;            /* a power of two */
    const uint8_t *start; /* NULL to load nothing */
    int64_t stride;       /* bytes from one lane's block to the next's */
    lq_type type;
} lane_source;

typedef struct {
    lane_source x_source, importance_source;
    int64_t lanes;  /* spare lanes repeat the last block */
    int64_t length; /* of each block */

    /* The chunk in hand, padded with zeros: x[i] holds element loaded + i of each block. */
    int64_t loaded;
    vf x[CHUNK], importance[CHUNK];
} block_group;

/* Loads the chunk that starts at element `first`. Returns its length, padded to a multiple of 4. */
#define load_chunk PER_TIER(lq_load_chunk)
int64_t load_chunk(block_group *group, int64_t first);

/* Each block's extreme: its element of the largest magnitude, with its sign, times x's factor. The
 * last bit of its mantissa is lost. */
#define find_extreme PER_TIER(lq_find_extreme)
vf find_extreme(const block_group *group);

#endif
