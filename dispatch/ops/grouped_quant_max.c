#include "codecs/scalar.h"
#include "dispatch/groups.h"
#include "dispatch/tasks.h"

typedef struct {
    int64_t group;
    float amax;
} partial_amax;

/* Work is cut into units: elements if the tensor has no gaps, and rows otherwise. */
typedef struct {
    const lq_kernels *kernels;
    lq_tile tile;
    bool by_element;
    int64_t units_per_index; /* of axis 0 */
    lq_groups groups;
    lq_arg scale, amax;
    /* If a part starts inside a group, an earlier part is writing that group's amax. So this part
     * keeps its own here, to be merged afterwards. */
    partial_amax continued[LQ_MAX_PARTS];
} grouped_job;

/* `value` came from this type, so it narrows exactly; and magnitudes order as their bits do. */
static void raise_amax(const lq_arg *amax, int64_t group, float value) {
    uint8_t *stored = amax->data + bytes_of(amax->type, group);
    if (amax->type == LQ_F32) {
        uint32_t old, bits = bits_of(value);
        memcpy(&old, stored, sizeof old);
        if (bits > old) memcpy(stored, &bits, sizeof bits);
    } else {
        uint16_t old, bits = amax->type == LQ_F16 ? f16_magnitude_bits(value)
                                                  : (uint16_t)(bits_of(value) >> 16);
        memcpy(&old, stored, sizeof old);
        if (bits > old) memcpy(stored, &bits, sizeof bits);
    }
}

static void quantise_part(void *job, lq_part part) {
    grouped_job *grouped = job;
    const int64_t last = part.row + part.rows;
    grouped->continued[part.index].group = -1;
    for (int64_t g = 0, start = 0, end; start < last; g++, start = end) {
        end = lq_group_end(&grouped->groups, g, 0) * grouped->units_per_index;
        const int64_t first = max_i64(start, part.row), count = min_i64(end, last) - first;
        if (count <= 0) continue;
        const lq_tile tile = grouped->by_element
                                 ? sub_tile(&grouped->tile, 0, 1, first, count)
                                 : sub_tile(&grouped->tile, first, count, 0, grouped->tile.cols);
        const float amax = grouped->kernels->quant_max(&tile, f32_at(grouped->scale.data, g));
        if (first == start)
            raise_amax(&grouped->amax, g, amax);
        else
            grouped->continued[part.index] = (partial_amax){g, amax};
    }
}

static void run(const lq_runner *runner, grouped_job *job) {
    enum { ELEMENT_GRAIN = 1024 };
    const lq_tile *tile = &job->tile;
    if (job->amax.bytes) memset(job->amax.data, 0, (size_t)job->amax.bytes);
    if (!tile->rows) return;
    job->by_element = is_gapless(tile);
    const int64_t units = job->by_element ? tile->rows * tile->cols : tile->rows;
    const int64_t unit_size = job->by_element ? 1 : tile->cols;
    job->units_per_index = units / job->groups.rows;
    const lq_block grain = {job->by_element ? ELEMENT_GRAIN : 1, unit_size};
    const int64_t parts = lq_run_parts(runner, units, unit_size, grain, quantise_part, job);
    for (int64_t i = 0; i < parts; i++)
        if (job->continued[i].group >= 0)
            raise_amax(&job->amax, job->continued[i].group, job->continued[i].amax);
}

lq_status lq_grouped_quant_max(const lq_context *context, const lq_tensor *x,
                               const lq_tensor *scale, const lq_tensor *group_list,
                               const lq_tensor *y, const lq_tensor *amax,
                               const lq_grouped_quant_max_options *options, lq_error *error) {
    lq_grouped_quant_max_options o = LQ_GROUPED_QUANT_MAX_DEFAULTS;
    lq_runner runner;
    lq_arg input, output;
    lq_rounding rounding;
    grouped_job job;
    LQ_TRY(lq_read_struct("options", options, sizeof o, &o, error));
    LQ_TRY(lq_resolve_context(context, &runner, error));
    LQ_TRY(lq_check_tensor("x", x, TYPES_FLOAT, 2, LQ_MAX_RANK, &input, error));
    LQ_TRY(lq_check_y(y, TYPES_FLOAT8, &input, &output, error));
    LQ_TRY(lq_check_round_mode(o.round_mode, output.type, &rounding, error));
    LQ_TRY(lq_check_pointer("group_list", group_list, error));
    LQ_TRY(lq_check_groups(group_list, LQ_GROUP_ENDS, input.shape[0], "x", &job.groups, error));
    LQ_TRY(lq_check_shaped("scale", scale, 1 << LQ_F32, 1, &job.groups.count, "group_list",
                           &job.scale, error));
    LQ_TRY(lq_check_same_type("amax", amax, &input, error));
    LQ_TRY(lq_check_shaped("amax", amax, TYPES_ANY, 1, &job.groups.count, "group_list", &job.amax,
                           error));
    LQ_TRY(lq_check_memory(
        2, (const lq_arg *[]){&output, &job.amax, &input, &job.scale, &job.groups.list, NULL},
        error));
    for (int64_t g = 0; g < job.groups.count; g++)
        if (!is_finite(f32_at(job.scale.data, g)))
            return lq_fail(error, LQ_BAD_VALUE, "scale[%lld] is %s; it must be finite",
                           (long long)g, lq_format_float(f32_at(job.scale.data, g)).text);

    job.kernels = runner.kernels;
    job.tile = lq_tile_of(&input, &output, rounding);
    lq_report_kernel(&runner, runner.kernels->name);
    run(&runner, &job);
    return LQ_OK;
}
