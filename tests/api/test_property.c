/* Random work from eight threads, on shared buffers and three devices, against a plain in-order model.
 *
 * Event numbers give the order of submission. Whether a cancel came in time is the one thing that the model
 * takes from the VM. Some events are released unread, which lets a device run them in one batch; what depends
 * on them shows their outcome. */
#include "tests/api/mock.h"

#include <uv.h>

enum {
    THREADS = 8,
    DEVICES = 3,
    STEPS = 200,
    SLOTS = 6,
    LENGTH = 1300,
    SEEDS = 12,
    MAX_BUFFERS = SLOTS + THREADS * STEPS
};

typedef enum action { MIX, TRAP, CALL, COPY, FILL, UPLOAD, DOWNLOAD } action;

typedef struct step {
    action action;
    unsigned x, y; /* the buffers that it reads and writes, by their numbers in the model */
    uint32_t k, first, count;
    uint32_t *data;
    kvm_event *event;
    uint64_t id, failed_at;
    kvm_status status;
    bool cancelled, observed;
} step;

typedef struct model_buffer {
    uint32_t words[LENGTH];
    uint64_t failed_at; /* 0 if it has no mark */
    kvm_status status;
} model_buffer;

typedef struct submitter {
    uv_thread_t thread;
    uint64_t random;
    step *steps;
} submitter;

static kvm_device *devices[DEVICES];
static uv_rwlock_t slots_lock;
static struct {
    kvm_buffer *buffer;
    unsigned number;
} slots[SLOTS];
static unsigned buffer_count;

/* SplitMix64. */
static uint32_t below(submitter *s, uint32_t limit) {
    uint64_t z = s->random += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return (uint32_t)((z ^ z >> 31) % limit);
}

static void replace_buffer(unsigned slot) {
    kvm_buffer *fresh;
    if (kvm_buffer_create(vm, sizeof(uint32_t[LENGTH]), &fresh, NULL)) abort();
    uv_rwlock_wrlock(&slots_lock);
    kvm_buffer *old = slots[slot].buffer;
    slots[slot].buffer = fresh;
    slots[slot].number = buffer_count++;
    uv_rwlock_wrunlock(&slots_lock);
    kvm_buffer_release(old);
}

static void choose(submitter *s, step *t) {
    static const action actions[] = {MIX,  MIX,  MIX,    MIX,    MIX,      CALL,     COPY,    COPY,
                                     FILL, FILL, UPLOAD, UPLOAD, DOWNLOAD, DOWNLOAD, DOWNLOAD};
    t->action = below(s, 50) ? actions[below(s, COUNT(actions))] : TRAP;
    t->k = t->action == CALL ? !below(s, 10) : 1 + below(s, 1000);
    t->first = below(s, 3) ? 0 : below(s, LENGTH);
    t->count = t->first ? below(s, LENGTH - t->first + 1) : LENGTH;
    t->cancelled = !below(s, 30);
    t->observed = t->cancelled || t->action == DOWNLOAD || below(s, 2);
    if (t->action != UPLOAD && t->action != DOWNLOAD) return;
    t->data = malloc(sizeof(uint32_t[LENGTH]));
    if (!t->data) abort();
    for (uint32_t i = 0; i < LENGTH; i++) t->data[i] = t->k * i;
}

static kvm_status submit_step(step *t, kvm_device *device, kvm_buffer *x, kvm_buffer *y) {
    uint64_t offset = t->first * sizeof(uint32_t), size = t->count * sizeof(uint32_t);
    switch (t->action) {
    case MIX: return submit(device, "mix", t->k, x, y, &t->event, NULL);
    case TRAP: return submit(device, "stray", t->k, x, y, &t->event, NULL);
    case CALL:
        return kvm_call(
            kvm_module_find(module, "mix_twice"), (kvm_value[]){kvm_u32(t->k), whole(x), whole(y)}, 3, NULL,
            0, &(kvm_run_options){.size = sizeof(kvm_run_options), .device = device}, &t->event, NULL);
    case COPY: return kvm_buffer_copy(y, offset, x, 0, size, &t->event, NULL);
    case FILL: return kvm_buffer_fill(y, offset, size, &t->k, sizeof t->k, &t->event, NULL);
    case UPLOAD: return kvm_buffer_upload(y, offset, t->data, size, &t->event, NULL);
    default: return kvm_buffer_download(x, offset, t->data, size, &t->event, NULL);
    }
}

static void observe(step *t) {
    if (!t->event) return;
    kvm_error why;
    t->status = kvm_event_wait(t->event, KVM_FOREVER, &why);
    t->failed_at = t->status ? why.submission : 0;
    kvm_event_release(t->event);
    t->event = NULL;
}

static void submit_steps(void *context) {
    submitter *s = context;
    for (step *t = s->steps; t < s->steps + STEPS; t++) {
        if (!below(s, 20)) replace_buffer(below(s, SLOTS));
        choose(s, t);
        unsigned x = below(s, SLOTS), y = (x + 1 + below(s, SLOTS - 1)) % SLOTS;
        uv_rwlock_rdlock(&slots_lock);
        t->x = slots[x].number;
        t->y = slots[y].number;
        if (submit_step(t, devices[below(s, DEVICES)], slots[x].buffer, slots[y].buffer)) abort();
        uv_rwlock_rdunlock(&slots_lock);
        t->id = kvm_event_id(t->event);
        if (!t->observed) {
            kvm_event_release(t->event);
            t->event = NULL;
        }
        step *recent = t - below(s, t - s->steps < 4 ? (uint32_t)(t - s->steps) + 1 : 4);
        if (recent->cancelled && recent->event) kvm_event_cancel(recent->event);
        if (!below(s, 25)) observe(recent);
    }
    for (step *t = s->steps; t < s->steps + STEPS; t++) observe(t);
}

static void model_mix(uint32_t k, const model_buffer *x, model_buffer *y) {
    for (size_t i = 0; i < LENGTH; i++) y->words[i] = 3 * y->words[i] + x->words[i] + k;
}

static void model_effect(const step *t, const model_buffer *x, model_buffer *y) {
    size_t size = t->count * sizeof(uint32_t);
    if (t->action == MIX) model_mix(t->k, x, y);
    if (t->action == CALL) {
        model_mix(1, x, y);
        model_mix(y->words[0], x, y);
    }
    if (t->action == COPY) memcpy(y->words + t->first, x->words, size);
    if (t->action == UPLOAD) memcpy(y->words + t->first, t->data, size);
    for (uint32_t i = 0; t->action == FILL && i < t->count; i++) y->words[t->first + i] = t->k;
    if (t->action == DOWNLOAD)
        ck_assert_msg(!memcmp(t->data, x->words + t->first, size), "download %d differs", (int)t->id);
}

/* Says whether the step succeeds. */
static bool model_step(const step *t, model_buffer *x, model_buffer *y) {
    bool reads_x = t->action != FILL && t->action != UPLOAD, writes_y = t->action != DOWNLOAD;
    bool keeps_y = writes_y && (t->action <= CALL || t->count != LENGTH);
    const model_buffer *mark = reads_x && x->failed_at ? x : NULL;
    if (keeps_y && y->failed_at && (!mark || y->failed_at < mark->failed_at)) mark = y;

    kvm_status status = KVM_OK;
    if (mark)
        status = mark->status;
    else if (t->cancelled && t->status == KVM_ERROR_CANCELLED)
        status = KVM_ERROR_CANCELLED;
    else if (t->action == TRAP || (t->action == CALL && t->k))
        status = KVM_ERROR_TRAP;
    uint64_t failed_at = mark ? mark->failed_at : status ? t->id : 0;
    if (t->observed)
        ck_assert_msg(t->status == status && t->failed_at == failed_at,
                      "submission %d gave %s from %d, not %s from %d", (int)t->id, kvm_status_name(t->status),
                      (int)t->failed_at, kvm_status_name(status), (int)failed_at);
    if (!status) model_effect(t, x, y);
    if (writes_y) {
        y->status = status;
        y->failed_at = failed_at;
    }
    return !status;
}

static int by_id(const void *a, const void *b) {
    return ((const step *)a)->id < ((const step *)b)->id ? -1 : 1;
}

START_TEST(results_and_errors_are_those_of_the_model)
{
    static const uint32_t queue_lengths[] = {0, 3, 40};
    start_with(&(kvm_vm_options){.cpu_threads = 1 + _i % 4, .queue_length = queue_lengths[_i % 3]}, kernels);
    OK(kvm_executor_register(vm, mock_executor(), &error));
    devices[0] = device_named("cpu");
    devices[1] = device_named("mock:0");
    devices[2] = device_named("mock:1");
    ck_assert_int_eq(uv_rwlock_init(&slots_lock), 0);
    memset(slots, 0, sizeof slots);
    buffer_count = 0;
    for (unsigned slot = 0; slot < SLOTS; slot++) replace_buffer(slot);

    static step steps[THREADS * STEPS];
    memset(steps, 0, sizeof steps);
    submitter submitters[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        submitters[i] = (submitter){.random = (uint64_t)_i << 32 | i << 20, .steps = steps + i * STEPS};
        ck_assert_int_eq(uv_thread_create(&submitters[i].thread, submit_steps, &submitters[i]), 0);
    }
    for (size_t i = 0; i < THREADS; i++) ck_assert_int_eq(uv_thread_join(&submitters[i].thread), 0);
    for (unsigned slot = 0; slot < SLOTS; slot++) kvm_buffer_release(slots[slot].buffer);
    stop();
    uv_rwlock_destroy(&slots_lock);
    ck_assert_uint_eq(mock.allocations, 0);

    static model_buffer model[MAX_BUFFERS];
    memset(model, 0, buffer_count * sizeof *model);
    qsort(steps, COUNT(steps), sizeof *steps, by_id);
    size_t successes = 0;
    for (step *t = steps; t < steps + COUNT(steps); t++) {
        successes += model_step(t, &model[t->x], &model[t->y]);
        free(t->data);
    }
    /* Both outcomes are common, or the test would show little. */
    ck_assert(successes > COUNT(steps) / 4 && successes < COUNT(steps) - COUNT(steps) / 50);
}
END_TEST

int main(void) {
    Suite *suite;
    tcase_add_loop_test(new_case(&suite, "property"), results_and_errors_are_those_of_the_model, 0, SEEDS);
    return run_suite(suite);
}
