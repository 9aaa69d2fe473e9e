/* The search works on a group of LANES blocks at once, with one block in each lane. No sum then
 * crosses lanes, so the order of its terms is the same at every vector width. */
#ifndef LQ_KERNELS_SEARCH_GROUP_H
#define LQ_KERNELS_SEARCH_GROUP_H

#include "kernels/pieces.h"

/* Wider blocks are loaded in several chunks. */
enum { CHUNK = 128 };

/* Where each lane finds its block in one array, and what to do to the values. */
typedef struct {
    const uint8_t *start[LANES];
    lq_type type;
    vi mask;   /* of the bits to keep */
    vf factor; /* a power of two */
} lane_source;

typedef struct {
    lane_source x_source, importance_source;
    bool has_importance; /* if not, `importance` keeps what it holds */
    int64_t length[LANES], shortest, longest;

    /* Element `loaded` of each block, and those that follow. Short blocks end in zeros. */
    int64_t loaded;
    vf x[CHUNK], importance[CHUNK];
} block_group;

/* Loads the chunk that starts at element `first`. Returns its length, which is a multiple of 4. */
#define load_chunk PER_TIER(lq_load_chunk)
int64_t load_chunk(block_group *group, int64_t first);

#endif
