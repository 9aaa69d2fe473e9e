/* lanequant run OP IN OUT [ATTRIBUTE=VALUE]...
 * Runs one operator on the tensors of a safetensors file, and writes its outputs to another. */
#include <stdlib.h>
#include <string.h>

#include "catalogue/catalogue.h"
#include "catalogue/pool.h"
#include "checkpoints/output/commit.h"
#include "commands.h"
#include "io/console.h"

/* Packed buffers are no file format, so operators that take or give one are not offered. */
static bool is_offered(const op_description *op) {
    return !op_find(op->inputs, "packed") && !op_find(op->outputs, "packed");
}

typedef struct names_text {
    char text[256];
} names_text;

/* Lists parameters as in "x group_list?", where ? marks an optional one. */
static names_text format_names(const op_parameter *list) {
    names_text result = {"none"};
    size_t used = 0;
    for (; list->name && used < sizeof result.text; list++)
        used += snprintf(result.text + used, sizeof result.text - used, "%s%s%s", used ? " " : "",
                         list->name, list->required ? "" : "?");
    return result;
}

static void read_attributes(op_call *call, char **assignments, int count) {
    const op_description *op = call->op;
    uint64_t seen = 0; /* a bit for each of op->attributes */
    for (int i = 0; i < count; i++) {
        const char *equals = strchr(assignments[i], '=');
        if (!equals) die_of_usage("'%s' is not ATTRIBUTE=VALUE", assignments[i]);
        char *name = new_text("%.*s", (int)(equals - assignments[i]), assignments[i]);
        const op_parameter *attribute = op_find(op->attributes, name);
        if (!attribute)
            die_of_usage("%s has no attribute %s; it takes %s", op->name, name,
                         format_names(op->attributes).text);
        uint64_t bit = UINT64_C(1) << (attribute - op->attributes);
        if (seen & bit) die_of_usage("the attribute %s is given twice", name);
        seen |= bit;
        const char *wanted = op_parse_attribute(call, attribute, equals + 1);
        if (wanted) die_of_usage("%s is '%s', not %s", name, equals + 1, wanted);
        free(name);
    }
    for (const op_parameter *attribute = op->attributes; attribute->name; attribute++, seen >>= 1)
        if (attribute->required && !(seen & 1))
            die_of_usage("%s needs the attribute %s", op->name, attribute->name);
}

static void read_inputs(op_call *call, const char *path) {
    const op_description *op = call->op;
    file source;
    header contents;
    problem why;
    require(try_open(path, &source, &why), &why);
    if (!header_read(&source, &contents, &why)) die("%s: %s", path, why.message);
    for (size_t i = 0; i < contents.count; i++) {
        const tensor *found = &contents.tensors[i];
        const op_parameter *input = op_find(op->inputs, found->name);
        if (!input)
            die("%s has no tensor %s; it takes %s", op->name, found->name,
                format_names(op->inputs).text);
        if (found->type == LQ_NO_TYPE)
            die("%s is %s, which no operator takes", found->name, found->dtype->name);
        lq_tensor *view = op_tensor(call, input);
        *view = tensor_view(found, allocate(found->bytes, 1));
        require(try_read(&source, view->data, found->bytes, found->offset, &why), &why);
    }
    header_free(&contents);
    close_input(&source);
    for (const op_parameter *input = op->inputs; input->name; input++)
        if (input->required && op_tensor(call, input)->type == LQ_NO_TYPE)
            die_of_usage("%s needs the tensor %s", op->name, input->name);
}

/* Allocates and computes the outputs of `step`, which is the call's operator or its packer. */
static void run_step(op_call *call, const op_description *step) {
    lq_error error;
    if (step->shape_outputs(call, &error)) die("%s: %s", call->op->name, error.message);
    for (const op_parameter *result = step->outputs; result->name; result++) {
        lq_tensor *view = op_tensor(call, result);
        int64_t bytes = lq_tensor_bytes(view);
        /* A negative size means a bad shape, for which the operator has the better message. */
        view->data = allocate(bytes < 0 ? 0 : bytes, 1);
    }
    size_t size = step->workspace_size ? step->workspace_size(call) : 0;
    call->workspace = (lq_buffer){allocate(size, 1), size};
    if (step->run(call, &error)) die("%s: %s", call->op->name, error.message);
    free(call->workspace.data);
}

static void write_outputs(op_call *call, output *out) {
    const op_parameter *outputs = call->op->outputs;
    header contents = {.metadata = json_object()};
    while (outputs[contents.count].name) contents.count++;
    contents.tensors = allocate(contents.count, sizeof(tensor));
    for (size_t i = 0; i < contents.count; i++) {
        const lq_tensor *view = op_tensor(call, &outputs[i]);
        contents.tensors[i] =
            tensor_from_view(new_text("%s", outputs[i].name), dtype_for(view->type), view);
    }
    file target;
    problem why;
    bool written = output_begin(out, &why) && output_create(out, "", &target, &why) &&
                   header_write(&target, &contents, &why);
    for (size_t i = 0; written && i < contents.count; i++)
        written = try_write(&target, op_tensor(call, &outputs[i])->data, contents.tensors[i].bytes,
                            contents.tensors[i].offset, &why);
    require(written && finish_file(&target, true, &why) && output_commit(out, &why), &why);
    output_close(out);
    header_free(&contents);
}

static void free_tensors(op_call *call, const op_parameter *list) {
    for (; list->name; list++) free(op_tensor(call, list)->data);
}

void command_run(const options *given) {
    const char *name = given->operands[0], *in = given->operands[1], *out = given->operands[2];
    const op_description *op = op_named(name);
    if (!op || !is_offered(op)) die_of_usage("%s is no operator: see lanequant run --help", name);

    op_call call = op_new_call(op);
    call.context = given->context;
    call.context.parallel_for = pool_parallel_for;
    call.context.pool = &call.context;
    read_attributes(&call, given->operands + 3, given->operand_count - 3);
    output result;
    problem why;
    require(output_prepare(&result, out, in, given->force, &why), &why);
    read_inputs(&call, in);
    if (op->packer) run_step(&call, op->packer);
    run_step(&call, op);
    write_outputs(&call, &result);

    free_tensors(&call, op->inputs);
    free_tensors(&call, op->outputs);
    free(call.packed.data);
}

void print_operators(void) {
    puts("\nOperators, with their tensors and attributes (? marks an optional one):");
    const op_description *op;
    for (int i = 0; (op = op_at(i)); i++)
        if (is_offered(op))
            printf("  %-24s %s\n  %-24s %s\n", op->name, format_names(op->inputs).text, "",
                   format_names(op->attributes).text);
}
