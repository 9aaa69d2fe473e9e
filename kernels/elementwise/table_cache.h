/* Quotient tables, kept between calls. With 16-bit input, amax / largest has only as many
 * significands as amax has mantissas, so one set of tables serves every block. Sets are built on
 * first use. No thread ever waits: one that gets no set takes the floating-point path to the same
 * bytes. */
#ifndef LQ_KERNELS_ELEMENTWISE_TABLE_CACHE_H
#define LQ_KERNELS_ELEMENTWISE_TABLE_CACHE_H

#include <stdatomic.h>

#include "codecs/scaled.h"
#include "kernels/elementwise/operands.h"

typedef struct {
    const uint8_t *tables; /* one for each mantissa of amax; NULL if there is no set */
    atomic_int *users;     /* NULL if the set is kept for ever */
} table_lease;

#define lease_tables PER_TIER(lq_lease_tables)
table_lease lease_tables(const lq_tile *tile, float largest);

INLINE void end_lease(table_lease lease) {
    if (lease.users) atomic_fetch_sub(lease.users, 1);
}

/* The size of each table. It is a power of two. */
INLINE int table_bytes(const lq_tile *tile) {
    return tile->from == LQ_F16 ? BUCKETS : quotient_table_bytes(tile->rounding);
}

#endif
