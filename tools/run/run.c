/* lanequant run OP IN OUT [ATTRIBUTE=VALUE]... */
#include <stdlib.h>
#include <string.h>

#include "commands.h"
#include "io/output.h"
#include "run/call.h"

static const char *next_word(const char *words) {
    words += strcspn(words, " ");
    return *words ? words + 1 : words;
}

static bool lists(const char *words, const char *name, size_t length) {
    for (; *words; words = next_word(words))
        if (strcspn(words, "? ") == length && strncmp(words, name, length) == 0) return true;
    return false;
}

static void require(const call *c, const operation *op, bool tensors) {
    for (const char *word = tensors ? op->tensors : op->attributes; *word; word = next_word(word)) {
        char *name = new_text("%.*s", (int)strcspn(word, " "), word);
        bool present = tensors ? input(c, name) != NULL : attribute(c, name) != NULL;
        if (!present && !strchr(name, '?'))
            die_of_usage("%s needs the %s %s", op->name, tensors ? "tensor" : "attribute", name);
        free(name);
    }
}

static void check_attributes(const call *c, const operation *op) {
    for (int i = 0; i < c->attribute_count; i++) {
        const char *text = c->attributes[i];
        int length = (int)strcspn(text, "=");
        if (!text[length]) die_of_usage("'%s' is not ATTRIBUTE=VALUE", text);
        if (!lists(op->attributes, text, length))
            die_of_usage("%s has no attribute %.*s; it takes %s", op->name, length, text,
                         op->attributes);
        for (int earlier = 0; earlier < i; earlier++)
            if (strncmp(c->attributes[earlier], text, length + 1) == 0)
                die_of_usage("the attribute %.*s is given twice", length, text);
    }
    require(c, op, false);
}

static void read_inputs(call *c, const operation *op, const char *path) {
    file source = file_open(path);
    problem why;
    if (!header_read(&source, &c->in, &why)) die("%s: %s", path, why.message);
    for (size_t i = 0; i < c->in.count; i++) {
        const tensor *stored = &c->in.tensors[i];
        if (!lists(op->tensors, stored->name, strlen(stored->name)))
            die("%s has no tensor %s; it takes %s", op->name, stored->name, op->tensors);
        if (stored->type == LQ_NO_TYPE)
            die("%s is %s, which no operator takes", stored->name, stored->dtype->name);
        c->inputs[i] = tensor_view(stored, allocate(stored->bytes, 1));
        file_read(&source, c->inputs[i].data, stored->bytes, stored->offset);
    }
    file_close(&source);
    require(c, op, true);
}

static void write_outputs(call *c) {
    output_begin();
    file target = output_create(NULL);
    header_write(&target, &c->out);
    for (size_t i = 0; i < c->out.count; i++)
        file_write(&target, c->outputs[i].data, c->out.tensors[i].bytes, c->out.tensors[i].offset);
    file_finish(&target);
    output_commit();
}

static void parallel_for(void *pool, int64_t count, lq_task *task, void *job) {
#pragma omp parallel for schedule(dynamic) num_threads(((const lq_context *)pool)->threads)
    for (int64_t i = 0; i < count; i++) task(job, i);
}

void command_run(const options *given) {
    const char *name = given->operands[0], *in = given->operands[1], *out = given->operands[2];
    const operation *op = operations;
    while (op->name && strcmp(op->name, name) != 0) op++;
    if (!op->name) die_of_usage("%s is no operator: see lanequant run --help", name);

    call c = {.context = given->context,
              .attributes = given->operands + 3,
              .attribute_count = given->operand_count - 3,
              .out = {allocate(MAX_OUTPUTS, sizeof(tensor)), 0, json_object()}};
    c.context.parallel_for = parallel_for;
    c.context.pool = &c.context;
    check_attributes(&c, op);
    output_prepare(out, false, true);
    output_protect(in);
    read_inputs(&c, op, in);
    if (op->run(&c) != LQ_OK) die("%s: %s", name, c.error.message);
    write_outputs(&c);

    for (size_t i = 0; i < c.in.count; i++) free(c.inputs[i].data);
    for (size_t i = 0; i < c.out.count; i++) free(c.outputs[i].data);
    free(c.workspace.data);
    header_free(&c.in);
    header_free(&c.out);
}

void print_operators(void) {
    puts("\nOperators, with their tensors and attributes (? marks an optional one):");
    for (const operation *op = operations; op->name; op++)
        printf("  %-18s %s\n  %-18s %s\n", op->name, op->tensors, "", op->attributes);
}
