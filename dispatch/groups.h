/* Group lists. */
#ifndef LQ_DISPATCH_GROUPS_H
#define LQ_DISPATCH_GROUPS_H

#include "dispatch/check.h"

/* Without a list, all rows form one group. */
typedef struct lq_groups {
    lq_arg list;
    lq_group_list_type type;
    int64_t count, rows;
} lq_groups;

/* Checks an optional group_list over `rows` rows of the tensor called `owner`. */
lq_status lq_check_groups(const lq_tensor *group_list, lq_group_list_type type, int64_t rows,
                          const char *owner, lq_groups *groups, lq_error *error);

/* The row after group `index`, which starts at row `start`. */
int64_t lq_group_end(const lq_groups *groups, int64_t index, int64_t start);

#endif
