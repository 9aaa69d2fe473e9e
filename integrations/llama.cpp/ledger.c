#include "ledger.h"

#include "buffer.h"
#include "host.h"
#include "products.h"
#include "room.h"
#include "types.h"
#include "weights.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define MIB (1024.0 * 1024.0)
#define NO_MEMORY "what memory has no room for"

typedef struct model_ledger {
    bool is_open, is_unreported;
    int64_t room, spare;    /* the memory that was free at the start, and how much we leave of it */
    int64_t offered, taken; /* in the file's bytes */
    int64_t wanted, held;   /* in packed bytes: those that we could take, and those that we did */
    int64_t earlier_buffers;
    char left[256]; /* why we left the others, as a list */
    /* llama.cpp offers the embeddings again if they are also the output head. With --device, it at
     * once repeats an offer that we decline. */
    char embeddings[GGML_MAX_NAME], latest[GGML_MAX_NAME];
    bool took_embeddings;
} model_ledger;

/* A model's context may be made on another thread. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static model_ledger ledger;

static void note_reason(const char *reason) {
    size_t used = strlen(ledger.left);
    char entry[80];
    snprintf(entry, sizeof entry, " %s,", reason);
    if (!strstr(ledger.left, entry))
        snprintf(ledger.left + used, sizeof ledger.left - used, "%s", entry);
}

static void note_type(enum ggml_type type) {
    char name[32];
    snprintf(name, sizeof name, "%s", ggml_type_name(type));
    for (char *letter = name; *letter; letter++) *letter = (char)toupper(*letter);
    note_reason(name);
}

static void write_line(const char *attention) {
    if (!ledger.is_unreported) return;
    ledger.is_unreported = false;
    char weights[64] = "no weights", left[sizeof ledger.left + 16] = "";
    int decimals = (double)ledger.offered < 10 * MIB;
    if (ledger.offered)
        snprintf(weights, sizeof weights, "%.*f of %.*f MiB of weights", decimals,
                 (double)ledger.taken / MIB, decimals, (double)ledger.offered / MIB);
    if (*ledger.left)
        snprintf(left, sizeof left, " (left:%.*s)", (int)strlen(ledger.left) - 1, ledger.left);
    /* llama.cpp's programs hide the levels below this one, unless asked. */
    say(GGML_LOG_LEVEL_WARN, "%s%s%s", weights, left, attention);
}

void report_model(const char *why_no_attention) {
    char attention[128] = "; attention";
    if (why_no_attention)
        snprintf(attention, sizeof attention, "; no attention (%s)", why_no_attention);
    pthread_mutex_lock(&lock);
    write_line(attention);
    pthread_mutex_unlock(&lock);
}

/* The context's cache and results need memory too, and we can't know yet how much. */
static void open_ledger(void) {
    write_line(""); /* of a model that has had no context yet */
    int64_t room = room_in_memory(""), least_spare = 256 << 20;
    ledger = (model_ledger){.is_open = true,
                            .is_unreported = true,
                            .room = room,
                            .earlier_buffers = count_packed_buffers(),
                            .spare = room / 8 > least_spare ? room / 8 : least_spare};
}

static const char *why_take_no_weights(void) {
    user_choice choice = chosen_by_user().weights;
    if (choice == LEAVE) return "all, as LANEQUANT_TAKE asks";
    /* A GPU borrows weights in ggml's layout for long prompts, and can't read ours. */
    return choice == BY_THE_RULES && host_has_gpu() ? "all, for the GPU to borrow" : NULL;
}

bool expect_model(void) {
    const char *reason = why_take_no_weights();
    pthread_mutex_lock(&lock);
    ledger.is_open = false;
    if (reason) {
        ledger = (model_ledger){.is_unreported = true};
        note_reason(reason);
    }
    pthread_mutex_unlock(&lock);
    return !reason;
}

static bool can_take(const struct ggml_tensor *weight, const struct ggml_tensor *node) {
    if (!accepts_use_of_weight(node)) {
        /* Norms and biases are too small to mention. */
        if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) return false;
        if (quantised_type(weight->type))
            note_reason("odd shapes");
        else
            note_type(weight->type);
        return false;
    }
    const char *rival = chosen_by_user().weights == TAKE ? NULL : rival_for(weight, node);
    if (rival) {
        char reason[64];
        snprintf(reason, sizeof reason, "those of %s", rival);
        note_reason(reason);
    }
    return !rival;
}

static bool find_room_for(const struct ggml_tensor *weight) {
    int64_t size = (int64_t)packed_size(weight);
    ledger.wanted += size;
    if (chosen_by_user().weights != TAKE && ledger.held + size > ledger.room - ledger.spare) {
        note_reason(NO_MEMORY);
        return false;
    }
    ledger.held += size;
    ledger.taken += (int64_t)ggml_nbytes(weight);
    return true;
}

static bool answer_offer(const struct ggml_tensor *weight, const struct ggml_tensor *node) {
    if (!strcmp(weight->name, ledger.embeddings))
        return can_take(weight, node) && ledger.took_embeddings;
    if (!strcmp(weight->name, ledger.latest)) return false;

    ledger.offered += (int64_t)ggml_nbytes(weight);
    bool is_taken = can_take(weight, node) && find_room_for(weight);
    snprintf(ledger.latest, sizeof ledger.latest, "%s", is_taken ? "" : weight->name);
    if (node->op == GGML_OP_GET_ROWS && !*ledger.embeddings) {
        memcpy(ledger.embeddings, weight->name, sizeof ledger.embeddings);
        ledger.took_embeddings = is_taken;
    }
    return is_taken;
}

bool take_weight(const struct ggml_tensor *weight, const struct ggml_tensor *node) {
    if (!*weight->name) return accepts_use_of_weight(node); /* it is no model's */
    pthread_mutex_lock(&lock);
    if (!ledger.is_open) open_ledger();
    bool is_taken = answer_offer(weight, node);
    pthread_mutex_unlock(&lock);
    return is_taken;
}

/* The room is measured again, because the file is now mapped, which counts against ulimit -v. */
bool model_fits(void) {
    pthread_mutex_lock(&lock);
    bool fits = true;
    if (ledger.is_open && chosen_by_user().weights != TAKE) {
        int64_t room = room_in_memory("");
        fits = ledger.wanted <= room && ledger.held <= room - ledger.spare / 2;
    }
    pthread_mutex_unlock(&lock);
    return fits;
}

bool is_trial(void) {
    pthread_mutex_lock(&lock);
    bool has_no_buffer = ledger.held && ledger.earlier_buffers == count_packed_buffers();
    pthread_mutex_unlock(&lock);
    return has_no_buffer;
}

void give_model_back(void) {
    pthread_mutex_lock(&lock);
    ledger.taken = ledger.held = 0;
    note_reason(NO_MEMORY);
    pthread_mutex_unlock(&lock);
}
