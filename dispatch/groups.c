#include "dispatch/groups.h"

int64_t lq_group_end(const lq_groups *groups, int64_t index, int64_t start) {
    if (!groups->list.rank) return groups->rows;
    return lq_index_at(&groups->list, 0, index) + (groups->type == LQ_GROUP_COUNTS ? start : 0);
}

lq_status lq_check_groups(const lq_tensor *group_list, lq_group_list_type type, int64_t rows,
                          const char *owner, lq_groups *groups, lq_error *error) {
    *groups = (lq_groups){.type = type, .count = 1, .rows = rows};
    LQ_TRY(lq_check_integer("group_list_type", type, LQ_GROUP_ENDS, LQ_GROUP_COUNTS, error));
    if (!group_list) return LQ_OK;
    lq_arg *list = &groups->list;
    LQ_TRY(lq_check_tensor("group_list", group_list, TYPES_INDEX, 1, 1, list, error));
    LQ_TRY(lq_check_memory(0, (const lq_arg *[]){list, NULL}, error));
    groups->count = list->cols;

    int64_t start = 0;
    for (int64_t g = 0; g < groups->count; g++) {
        int64_t value = lq_index_at(list, 0, g), base = type == LQ_GROUP_COUNTS ? start : 0;
        if (value < start - base || value > rows - base)
            return lq_fail(
                error, LQ_BAD_GROUP_LIST,
                "group_list[%lld] is %lld; it must be from %lld to %lld, as %s has %lld rows",
                (long long)g, (long long)value, (long long)(start - base), (long long)(rows - base),
                owner, (long long)rows);
        start = base + value;
    }
    if (start == rows) return LQ_OK;
    return lq_fail(error, LQ_BAD_GROUP_LIST, "group_list covers %lld rows, but %s has %lld",
                   (long long)start, owner, (long long)rows);
}
