#include "support/stage.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "support/invoke.h"
#include "support/system.h"

/* The guard is a whole number of pages on every system. The margin is the filler that is checked
 * beside each row. As a float of any width the filler is huge, so reading it shows. */
enum { GUARD = 1 << 16, MARGIN = 128, FILLER = 0x7B };
enum { WORKSPACE = SLOTS, PACKED, REGIONS };

/* The memory for each slot and buffer, between two guards. It is kept from call to call, because
 * mapping costs more than most calls do. */
static struct region {
    uint8_t *start;
    int64_t size;
} regions[REGIONS];

static void reserve(struct region *r, int64_t size) {
    if (r->start && r->size >= size && r->size <= size + (64 << 20)) return;
    if (r->start) unmap_pages(r->start - GUARD, r->size + 2 * GUARD);
    r->size = (size / GUARD + 1) * GUARD;
    r->start = map_pages(r->size + 2 * GUARD) + GUARD;
    allow_access(r->start, r->size, true);
}

typedef struct span {
    uint8_t *first, *end;
} span;

/* The bytes, with as much of a margin on each side as their region has room for. */
static span with_margins(int region, uint8_t *data, int64_t bytes) {
    const struct region *r = &regions[region];
    return (span){data - least(MARGIN, data - r->start),
                  data + least(bytes + MARGIN, r->start + r->size - data)};
}

static void fill(span s) { memset(s.first, FILLER, s.end - s.first); }

static bool is_filler(const uint8_t *first, const uint8_t *end) {
    return first >= end || (*first == FILLER && memcmp(first, first + 1, end - first - 1) == 0);
}

static uint8_t *place(int region, int64_t bytes, layout l, bool shifted) {
    struct region *r = &regions[region];
    int shift = shifted ? l.shift : 0;
    reserve(r, bytes + shift);
    return l.after_guard ? r->start + shift : r->start + r->size - bytes - shift;
}

static int64_t stride_of(const lq_tensor *t) {
    return t->row_stride ? t->row_stride : row_bytes(t);
}

static uint8_t *row_at(const lq_tensor *t, int64_t row) {
    return (uint8_t *)t->data + row * stride_of(t);
}

static void stage_tensor(lq_tensor *t, slot s, const lq_tensor *pattern, layout l) {
    if (l.gapped >> s & 1) t->row_stride = row_bytes(t) + l.gap;
    if (count_of(t) == 0) {
        t->data = NULL;
        return;
    }
    int64_t rows = rows_of(t), bytes = row_bytes(t), pattern_rows = rows_of(pattern);
    t->data = place(s, (rows - 1) * stride_of(t) + bytes, l, l.shifted >> s & 1);
    for (int64_t row = 0; row < rows; row++) {
        span around = with_margins(s, row_at(t, row), bytes);
        if (row > 0) around.first = row_at(t, row) - least(MARGIN, stride_of(t) - bytes);
        fill(around);
        for (int64_t at = 0; !is_output(s) && at < bytes; at += row_bytes(pattern))
            memcpy(row_at(t, row) + at, row_at(pattern, row % pattern_rows), row_bytes(pattern));
    }
}

static lq_buffer stage_buffer(int region, size_t size, layout l) {
    if (size == 0) return (lq_buffer){NULL, 0};
    uint8_t *data = place(region, (int64_t)size, l, l.shifted);
    /* Workspaces are large, so most of one keeps what earlier calls left there. */
    fill(with_margins(region, data, 0));
    fill(with_margins(region, data + size, 0));
    return (lq_buffer){data, size};
}

call stage(const call *shapes, const call *pattern, layout l, const lq_context *context) {
    call staged = *shapes;
    for (slot s = 0; s < SLOTS; s++)
        if (is_present(&staged.t[s])) stage_tensor(&staged.t[s], s, &pattern->t[s], l);
    staged.workspace = stage_buffer(WORKSPACE, workspace_size(&staged, context), l);
    staged.packed = stage_buffer(PACKED, packed_size(&staged, context), l);
    return staged;
}

static bool row_holds(const call *staged, slot s, int64_t row, const lq_tensor *pattern) {
    const lq_tensor *t = &staged->t[s], *x = &staged->t[X];
    lq_tensor want = lq_vector(row_at(pattern, row % rows_of(pattern)), t->type, cols_of(pattern));
    lq_tensor got = want;
    for (int64_t first = 0; first < cols_of(t); first += cols_of(pattern)) {
        got.data = row_at(t, row) + bytes_for(t->type, first);
        int64_t i = first_difference(&got, &want);
        if (i < 0) continue;
        fprintf(stderr,
                "%s, row %" PRId64 ", column %" PRId64 ": got %.9g (%" PRIX64
                "), want %.9g (%" PRIX64 ")\n",
                argument_name(staged->op, s), row, first + i, get(&got, i), get_bits(&got, i),
                get(&want, i), get_bits(&want, i));
        if (s == Y && rows_of(x) == rows_of(t) && cols_of(x) == cols_of(t)) {
            lq_tensor input = {.data = row_at(x, row), .type = x->type};
            fprintf(stderr, "x there is %.9g (%" PRIX64 ")\n", get(&input, first + i),
                    get_bits(&input, first + i));
        }
        return false;
    }
    return true;
}

bool staged_holds(const call *staged, slot s, const lq_tensor *pattern) {
    const lq_tensor *t = &staged->t[s];
    if (!is_present(t) || count_of(t) == 0) return true;
    int64_t rows = rows_of(t), bytes = row_bytes(t), margin = least(MARGIN, stride_of(t) - bytes);
    for (int64_t row = 0; row < rows; row++) {
        uint8_t *first = row_at(t, row), *end = first + bytes;
        span around = with_margins(s, first, bytes);
        if (row > 0) around.first = first - margin;
        if (row < rows - 1) around.end = end + margin;
        if (pattern && !row_holds(staged, s, row, pattern)) return false;
        if (is_filler(around.first, pattern ? first : end) && is_filler(end, around.end)) continue;
        fprintf(stderr, "%s was written %s row %" PRId64 "\n", argument_name(staged->op, s),
                pattern ? "beside" : "in or beside", row);
        return false;
    }
    return true;
}

static bool buffer_is_intact(int region, lq_buffer buffer) {
    if (!buffer.data) return true;
    uint8_t *data = buffer.data;
    span around = with_margins(region, data, (int64_t)buffer.size);
    return is_filler(around.first, data) && is_filler(data + buffer.size, around.end);
}

bool buffers_are_intact(const call *staged) {
    return buffer_is_intact(WORKSPACE, staged->workspace) &&
           buffer_is_intact(PACKED, staged->packed);
}
