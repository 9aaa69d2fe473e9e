#include "convert/summary.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "checkpoints/write/configs.h"
#include "checkpoints/write/loaders.h"
#include "io/console.h"

/* ---- Weights ------------------------------------------------------------------------------- */

static void print_scheme_remarks(const plan *p) {
    const scheme *s = p->scheme;
    if (has_square_block(s) && !p->asked->block)
        print_line("Blocks: %" PRId64 "x%" PRId64 "%s", p->block.rows, p->block.cols,
                   p->block.rows < s->block.rows ? ", the largest that fit this model" : "");
    if (changes_type_to_bf16(p))
        print_line("The model's type is now bfloat16, which is what transformers decodes %s to",
                   s->name);
}

static void print_remarks(const plan *p) {
    if (p->scheme) print_scheme_remarks(p);
    if (p->weights->for_runtime)
        print_line("Left out: %zu activation scales and zero points", p->weights->for_runtime);
}

static const char *action(const entry *e) {
    if (e->verdict == CHOSEN) return "quantise";
    return e->source->coded ? "decode" : "copy";
}

void print_plan(const plan *p) {
    for (const entry *e = p->entries; e < p->entries + p->count; e++) {
        if (continues_stack(e)) continue;
        const char *reason = explain(e->verdict);
        lq_tensor view = entry_view(e);
        print_line("%-8s  %s%s %s%s%s", action(e), p->folder, e->name,
                   format_shape(view.rank, view.shape).text, *reason ? ": " : "", reason);
    }
    print_remarks(p);
}

/* "layers.*.norm" for "layers.12.norm" */
static void hide_numbers(char *text) {
    char *out = text;
    for (const char *in = text; *in;) {
        bool number = out > text && out[-1] == '.' && isdigit((unsigned char)*in);
        size_t length = number ? strspn(in, "0123456789") : 1;
        *out++ = (char)(number ? '*' : *in);
        in += length;
    }
    *out = '\0';
}

/* Weights that differ only in their numbers share a line. */
static void print_left_alone(const plan *p) {
    json_t *groups = json_object(), *group; /* of [first entry, count] */
    for (size_t i = 0; i < p->count; i++) {
        const entry *e = &p->entries[i];
        if (e->verdict == CHOSEN || continues_stack(e)) continue;
        char *line = new_text("%s: %s", e->name, explain(e->verdict));
        hide_numbers(line);
        if (!json_object_get(groups, line))
            json_object_set_new(groups, line, json_pack("[Ii]", (json_int_t)i, 0));
        json_t *count = json_array_get(json_object_get(groups, line), 1);
        json_integer_set(count, json_integer_value(count) + 1);
        free(line);
    }
    const char *line;
    json_object_foreach(groups, line, group) {
        const entry *first = &p->entries[json_integer_value(json_array_get(group, 0))];
        size_t count = (size_t)json_integer_value(json_array_get(group, 1));
        if (count > 1)
            print_line("  %zu of %s", count, line);
        else
            print_line("  %s: %s", first->name, explain(first->verdict));
    }
    json_decref(groups);
}

void print_result(const plan *p, const errors *total) {
    const char *in = *p->folder ? " in " : "";
    if (p->scheme) {
        print_line("Quantised %zu of %zu tensors%s%s to %s%s", p->chosen, p->count, in, p->folder,
                   p->scheme->name, p->chosen < p->count ? ", and left alone:" : "");
        print_left_alone(p);
        print_line("Error: %.3g%% RMS (SNR %.1f dB); worst %.3g%% in %s",
                   100 * relative_error(&total->sums), snr_decibels(&total->sums),
                   100 * total->worst_error, total->worst->name);
    } else {
        print_line("Decoded %zu of %zu tensors%s%s to %s, and copied the rest",
                   p->weights->quantised, p->weights->count, in, p->folder,
                   lq_type_name(p->float_type));
    }
    print_remarks(p);
}

/* ---- The whole output ---------------------------------------------------------------------- */

void print_files(const extras *files, bool dry_run) {
    const char *name;
    json_t *value;
    json_object_foreach(files->copied, name, value) {
        print_line("%s: %s (%s)", dry_run ? "Would copy" : "Copied", name,
                   format_size(json_integer_value(value)).text);
    }
    json_object_foreach(files->linked, name, value) {
        print_line("From outside the model: %s -> %s", name, json_string_value(value));
    }
    json_object_foreach(files->left_out, name, value) {
        print_line("Left out: %s (%s)", name, json_string_value(value));
    }
}

void print_replaced(json_t *replaced) {
    const char *name;
    json_t *unused;
    json_object_foreach(replaced, name, unused) { print_line("Would remove: %s", name); }
}

void print_speed(const options *given, int64_t bytes_in, int64_t bytes_out, double seconds,
                 int threads) {
    int64_t larger = bytes_in > bytes_out ? bytes_in : bytes_out;
    print_line("Wrote %s: %s from %s in %.2f s (%s/s; %s, %d thread%s)", given->operands[1],
               format_size(bytes_out).text, format_size(bytes_in).text, seconds,
               format_size((int64_t)((double)larger / seconds)).text,
               lq_isa_name(given->context.isa), threads, threads > 1 ? "s" : "");
}

void print_next_step(const options *given, const plan *p) {
    const char *out = given->operands[1];
    if (!p->scheme) {
        print_line("Next: load %s as any float model", out);
    } else if (p->for_loaders && json_object_size(p->model_types) > 0 && !*p->folder) {
        const char *fault = transformers_fault(p), *engines = engines_fault(p);
        if (fault) print_line("transformers will refuse it, as it misreads %s", fault);
        if (engines) print_line("%s", engines);
        print_line("Next: run %s on a CPU with lanequant.torch.load%s", out,
                   fault ? "" : ", or load it with transformers' from_pretrained");
    } else {
        print_line("Next: see each weight's error with `lanequant compare %s %s`, or get floats "
                   "back with `lanequant dequantize`",
                   given->operands[0], out);
    }
}
