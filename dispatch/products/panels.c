#include "dispatch/products/panels.h"

#include "dispatch/workspace.h"

static int64_t count_blocks(const lq_layout *l) {
    const int64_t width = l->block.width;
    return l->cols ? (l->first_col + l->cols - 1) / width + 1 - l->first_col / width : 0;
}

static lq_plane lay_out_scales(lq_layout *l, lq_type type, bool is_shared) {
    if (!type) return (lq_plane){0};
    lq_plane plane = {type, scale_unit(type), 0, is_shared, bytes_of(type, count_blocks(l)), 0, 0};
    plane.padded_bytes = multiple_of(plane.unit, plane.row_bytes);
    const int64_t rows =
        is_shared ? divide_up(l->rows, l->block.height) : multiple_of(l->kernels->nr, l->rows);
    plane.offset = reserve(&l->bytes, rows, plane.padded_bytes);
    return plane;
}

lq_layout lq_lay_out(const lq_panel_kernels *kernels, const lq_microkernel *microkernel,
                     const lq_operand *w, lq_part part, int64_t start) {
    lq_layout l = {kernels, part.rows, part.cols, w->block, part.row, part.col, .bytes = start};
    const int64_t height = w->block.height;
    const bool is_shared = part.rows == w->rows && (height % kernels->nr == 0 || height >= w->rows);
    l.scale = lay_out_scales(&l, w->scale.type, is_shared);
    l.shift = lay_out_scales(&l, w->shift.type, is_shared);
    /* The codes come last, so widen_scales may read a little too far. */
    const lq_type type = w->values.type;
    l.codes =
        (lq_plane){type,  microkernel->unit,      microkernel->flip,
                   false, bytes_of(type, l.cols), bytes_of(type, multiple_of(LONG_RUN, l.cols)),
                   0};
    l.codes.offset = reserve(&l.bytes, multiple_of(kernels->nr, l.rows), l.codes.padded_bytes);
    return l;
}

static lq_panel_rows rows_for(const lq_plane *plane) {
    return (lq_panel_rows){.bytes = plane->row_bytes,
                           .padded_bytes = plane->padded_bytes,
                           .unit = plane->unit,
                           .flip = plane->flip};
}

/* `from` has a row for each `height` rows of the matrix, and starts with that of row `first`. */
static void pack_plane(const lq_layout *l, const lq_plane *plane, lq_grid from, int64_t first,
                       int64_t height, int64_t panel, uint8_t *matrix) {
    if (!plane->row_bytes) return;
    if (plane->is_shared) {
        uint8_t *to = matrix + plane->offset + first / height * plane->padded_bytes;
        if (first % height == 0) memcpy(to, from.data, (size_t)plane->row_bytes);
        return;
    }
    /* A short last panel repeats its last row. */
    lq_panel_rows rows = rows_for(plane);
    const int64_t nr = l->kernels->nr, last = min_i64(nr, l->rows - panel * nr) - 1;
    for (int64_t i = 0, inside = first % height; i < nr; i++) {
        rows.rows[i] = from.data;
        if (i < last && ++inside == height) inside = 0, from.data += from.stride;
    }
    l->kernels->pack(&rows, matrix + panel_offset(l, plane, panel));
}

void lq_pack_panel(const lq_layout *l, const lq_operand *w, lq_grid codes, int64_t panel,
                   uint8_t *matrix) {
    const int64_t height = l->block.height, first = l->first_row + panel * l->kernels->nr;
    const int64_t row = first / height, col = l->first_col / l->block.width;
    pack_plane(l, &l->scale, lq_grid_at(w->scale, row, col), first, height, panel, matrix);
    pack_plane(l, &l->shift, lq_grid_at(w->shift, row, col), first, height, panel, matrix);
    pack_plane(l, &l->codes, codes, first, 1, panel, matrix);
}

/* Row i of `to` comes from row first + i * height of the matrix. */
static void unpack_plane(const lq_layout *l, const lq_plane *plane, const uint8_t *matrix,
                         int64_t first, int64_t height, int64_t count, lq_grid to) {
    const int64_t nr = l->kernels->nr;
    if (!to.data || !plane->row_bytes) return;
    for (int64_t i = 0; plane->is_shared && i < count; i++)
        memcpy(to.data + i * to.stride,
               matrix + plane->offset + (first / height + i) * plane->padded_bytes,
               (size_t)plane->row_bytes);

    /* Rows that are no neighbours go one at a time. */
    for (int64_t i = 0; !plane->is_shared && i < count;) {
        const int64_t row = first + i * height;
        const int64_t taken = height == 1 ? min_i64(nr - row % nr, count - i) : 1;
        lq_panel_rows rows = rows_for(plane);
        for (int64_t j = 0; j < taken; j++) rows.rows[row % nr + j] = to.data + i++ * to.stride;
        l->kernels->unpack(matrix + panel_offset(l, plane, row / nr), &rows);
    }
}

void lq_unpack_rows(const lq_layout *l, const uint8_t *matrix, int64_t first_row,
                    const lq_operand *w) {
    const int64_t height = l->block.height, block_rows = divide_up(w->rows, height);
    unpack_plane(l, &l->scale, matrix, first_row, height, block_rows, w->scale);
    unpack_plane(l, &l->shift, matrix, first_row, height, block_rows, w->shift);
    unpack_plane(l, &l->codes, matrix, first_row, 1, w->rows, w->values);
}
