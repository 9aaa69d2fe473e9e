#include "convert/summary.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "io/text.h"

static void print_dropped(const plan *p, const extras *others) {
    if (p->weights.for_runtime)
        print_line("Left out: %zu activation scales and zero points", p->weights.for_runtime);
    const char *name;
    json_t *value;
    json_object_foreach(others->copied, name, value)
        print_line("Copied: %s (%s)", name, format_size(json_integer_value(value)).text);
    json_object_foreach(others->linked, name, value)
        print_line("From outside the model: %s -> %s", name, json_string_value(value));
    json_object_foreach(others->left_out, name, value)
        print_line("Left out: %s (%s)", name, json_string_value(value));
}

static const char *action(const plan *p, size_t i) {
    if (p->verdicts[i] == CHOSEN) return "quantise";
    return p->weights.items[i].scale.tensor ? "decode" : "copy";
}

void print_plan(const plan *p, const extras *others, json_t *replaced) {
    for (size_t i = 0; i < p->weights.count; i++) {
        const char *reason = explain(p->verdicts[i]);
        lq_tensor view = weight_view(&p->weights.items[i]);
        print_line("%-8s  %s %s%s%s", action(p, i), p->weights.items[i].name,
                   format_shape(view.rank, view.shape).text, *reason ? ": " : "", reason);
    }
    print_dropped(p, others);
    const char *name;
    json_t *unused;
    json_object_foreach(replaced, name, unused) print_line("Would remove: %s", name);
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

/* Weights that differ only in their numbers share a line, unless a better block would help. */
static void print_left_alone(const plan *p) {
    json_t *groups = json_object(), *members;
    for (size_t i = 0; i < p->weights.count; i++) {
        if (p->verdicts[i] == CHOSEN) continue;
        char *line = new_text("%s: %s", p->weights.items[i].name, explain(p->verdicts[i]));
        if (p->verdicts[i] != UNDIVIDED) hide_numbers(line);
        if (!json_object_get(groups, line)) json_object_set_new(groups, line, json_array());
        json_array_append_new(json_object_get(groups, line), json_integer((json_int_t)i));
        free(line);
    }
    const char *line;
    json_object_foreach(groups, line, members) {
        json_int_t first = json_integer_value(json_array_get(members, 0));
        if (json_array_size(members) > 1)
            print_line("  %zu of %s", json_array_size(members), line);
        else
            print_line("  %s: %s", p->weights.items[first].name, explain(p->verdicts[first]));
    }
    json_decref(groups);
}

void print_summary(const plan *p, const extras *others, const written *total, double seconds) {
    size_t count = p->weights.count;
    if (p->scheme) {
        print_line("Quantised %zu of %zu tensors to %s%s", p->chosen, count, p->scheme->name,
                   p->chosen < count ? ", and left alone:" : "");
        print_left_alone(p);
        print_line("Error: %.3g%% RMS (SNR %.1f dB); worst %.3g%% in %s",
                   100 * relative_error(&total->sums), snr_decibels(&total->sums),
                   100 * total->worst_error, total->worst->name);
    } else {
        print_line("Decoded %zu of %zu tensors to %s, and copied the rest", p->weights.quantised,
                   count, lq_type_name(p->decoded_type));
    }
    print_dropped(p, others);
    int64_t larger = p->model.bytes > total->bytes ? p->model.bytes : total->bytes;
    print_line("Wrote %s: %s from %s in %.2f s (%s/s; %s, %d thread%s)", p->given->operands[1],
               format_size(total->bytes).text, format_size(p->model.bytes).text, seconds,
               format_size((int64_t)((double)larger / seconds)).text,
               lq_isa_name(p->given->context.isa), total->threads, total->threads > 1 ? "s" : "");
}
