/* Sorting a launch's lines by block, thread and program order, and keeping the first BC_MAX_PRINT_BYTES.
 *
 * New lines gather in a bounded heap. When it is full, it is sorted and merged with those kept so far, and
 * the result is cut at the limit. From then on a line that sorts behind the cut is only counted. */
#include "vm/output/lines.h"

#include "vm/module/module.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FRESH_LINES = 1 << 20, FRESH_BYTES = 8 << 20, NOTE_SIZE = 128 };

/* A thread's place in the order: its block's z, y and x, then its number in the block. */
typedef struct rank {
    uint32_t digits[4];
} rank;

/* Consecutive lines of one thread. */
typedef struct run {
    rank thread;
    uint32_t offset, length;
} run;

typedef struct heap {
    run *runs;
    size_t count, capacity;
    char *bytes;
    size_t size, room;
} heap;

struct vm_lines {
    const kvm_allocator *allocator;
    uint32_t block[3];
    uv_mutex_t lock;
    heap kept, fresh; /* the first is sorted, with one run for each thread */
    bool is_cut, out_of_memory;
    rank cut; /* the first thread that lost a line */
    uint64_t dropped;
};

vm_lines *vm_lines_new(const kvm_allocator *allocator, const uint32_t block[3]) {
    vm_lines *lines = vm_alloc(allocator, sizeof *lines);
    if (!lines) return NULL;
    lines->allocator = allocator;
    memcpy(lines->block, block, sizeof lines->block);
    if (!uv_mutex_init(&lines->lock)) return lines;
    vm_free(allocator, lines);
    return NULL;
}

static void free_heap(const vm_lines *lines, heap *h) {
    vm_free(lines->allocator, h->runs);
    vm_free(lines->allocator, h->bytes);
    *h = (heap){0};
}

void vm_lines_free(vm_lines *lines) {
    if (!lines) return;
    free_heap(lines, &lines->kept);
    free_heap(lines, &lines->fresh);
    uv_mutex_destroy(&lines->lock);
    vm_free(lines->allocator, lines);
}

static rank rank_of(const vm_lines *lines, const uint32_t gid[3]) {
    const uint32_t *block = lines->block;
    uint32_t within = (gid[2] % block[2] * block[1] + gid[1] % block[1]) * block[0] + gid[0] % block[0];
    return (rank){{gid[2] / block[2], gid[1] / block[1], gid[0] / block[0], within}};
}

static int compare_ranks(const rank *a, const rank *b) {
    for (size_t i = 0; i < BC_COUNT(a->digits); i++)
        if (a->digits[i] != b->digits[i]) return a->digits[i] < b->digits[i] ? -1 : 1;
    return 0;
}

static int compare_runs(const void *left, const void *right) {
    const run *a = left, *b = right;
    int order = compare_ranks(&a->thread, &b->thread);
    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

static uint64_t count_lines(const char *bytes, size_t length) {
    uint64_t count = 0;
    for (size_t i = 0; i < length; i++) count += bytes[i] == '\n';
    return count;
}

static void append(vm_lines *lines, heap *h, rank thread, const char *bytes, size_t length) {
    if (!length || lines->out_of_memory) return;
    run *runs = vm_grow(lines->allocator, h->runs, &h->capacity, h->count + 1, sizeof *runs);
    if (runs) h->runs = runs;
    char *room = runs ? vm_grow(lines->allocator, h->bytes, &h->room, h->size + length, 1) : NULL;
    if (!room) {
        lines->out_of_memory = true;
        return;
    }
    h->bytes = room;
    if (h->count && !compare_ranks(&runs[h->count - 1].thread, &thread))
        runs[h->count - 1].length += (uint32_t)length;
    else
        runs[h->count++] = (run){.thread = thread, .offset = (uint32_t)h->size, .length = (uint32_t)length};
    memcpy(room + h->size, bytes, length);
    h->size += length;
}

/* Appends the whole lines that fit the limit, and says whether that was all of them. */
static bool keep(vm_lines *lines, heap *to, const run *r, const char *bytes) {
    size_t length = r->length;
    if (length > BC_MAX_PRINT_BYTES - to->size) {
        length = BC_MAX_PRINT_BYTES - to->size;
        while (length && bytes[length - 1] != '\n') length--;
        lines->dropped += count_lines(bytes + length, r->length - length);
        lines->is_cut = true;
        lines->cut = r->thread;
    }
    append(lines, to, r->thread, bytes, length);
    return length == r->length;
}

static void merge(vm_lines *lines) {
    heap *kept = &lines->kept, *fresh = &lines->fresh, merged = {0};
    if (!fresh->count) return;
    qsort(fresh->runs, fresh->count, sizeof *fresh->runs, compare_runs);
    bool has_room = true;
    for (size_t k = 0, f = 0; k < kept->count || f < fresh->count;) {
        bool is_older = f == fresh->count || (k < kept->count && compare_ranks(&kept->runs[k].thread,
                                                                               &fresh->runs[f].thread) <= 0);
        const run *r = is_older ? &kept->runs[k++] : &fresh->runs[f++];
        const char *bytes = (is_older ? kept : fresh)->bytes + r->offset;
        if (has_room)
            has_room = keep(lines, &merged, r, bytes);
        else
            lines->dropped += count_lines(bytes, r->length);
    }
    free_heap(lines, kept);
    *kept = merged;
    fresh->count = fresh->size = 0;
}

static vm_lines *lines_of(kvm_job *job) {
    return ((vm_launch *)job)->lines;
}

void vm_lines_add(kvm_job *job, const uint32_t gid[3], const char *line, size_t length) {
    vm_lines *lines = lines_of(job);
    if (!lines) return;
    rank thread = rank_of(lines, gid);
    uv_mutex_lock(&lines->lock);
    if (lines->is_cut && compare_ranks(&thread, &lines->cut) >= 0) {
        lines->dropped += count_lines(line, length);
    } else {
        append(lines, &lines->fresh, thread, line, length);
        if (lines->fresh.count >= FRESH_LINES || lines->fresh.size >= FRESH_BYTES) merge(lines);
    }
    uv_mutex_unlock(&lines->lock);
}

void vm_lines_drop(kvm_job *job, uint64_t count) {
    vm_lines *lines = lines_of(job);
    if (!lines) return;
    uv_mutex_lock(&lines->lock);
    lines->dropped += count;
    uv_mutex_unlock(&lines->lock);
}

static void emit(vm_lines *lines, vm_text *output, const char *bytes, size_t length) {
    if (!length || lines->out_of_memory) return;
    char *room = vm_text_extend(lines->allocator, output, length);
    if (room)
        memcpy(room, bytes, length);
    else
        lines->out_of_memory = true;
}

static void emit_all(vm_lines *lines, vm_text *output) {
    emit(lines, output, lines->kept.bytes, lines->kept.size);
    if (!lines->dropped) return;
    char note[NOTE_SIZE];
    int length =
        snprintf(note, sizeof note, "[%" PRIu64 " more %s dropped: a launch prints at most %d MiB]\n",
                 lines->dropped, lines->dropped == 1 ? "line" : "lines", BC_MAX_PRINT_BYTES >> 20);
    emit(lines, output, note, (size_t)length);
}

/* How far the other threads came before a trap depends on the device, so their lines are left out. */
static void emit_thread(vm_lines *lines, vm_text *output, const uint32_t gid[3]) {
    rank thread = rank_of(lines, gid);
    for (size_t i = 0; i < lines->kept.count; i++) {
        const run *r = &lines->kept.runs[i];
        if (!compare_ranks(&r->thread, &thread))
            emit(lines, output, lines->kept.bytes + r->offset, r->length);
    }
    if (!lines->is_cut || compare_ranks(&thread, &lines->cut) < 0) return;
    char note[NOTE_SIZE];
    int length = snprintf(note, sizeof note, "[any more lines dropped: a launch prints at most %d MiB]\n",
                          BC_MAX_PRINT_BYTES >> 20);
    emit(lines, output, note, (size_t)length);
}

static void notify_of_dropped(const vm_task *launch, uint64_t count) {
    char text[2 * NOTE_SIZE];
    (void)snprintf(text, sizeof text,
                   "kernel '%.100s' printed more than %d MiB in one launch: %" PRIu64 " %s dropped",
                   launch->function->code->name, BC_MAX_PRINT_BYTES >> 20, count,
                   count == 1 ? "line was" : "lines were");
    vm_notify(launch->vm, text);
}

void vm_lines_collate(vm_task *launch) {
    kvm_vm *vm = launch->vm;
    vm_lines *lines = launch->launch.lines;
    const kvm_error *error = launch->failure ? &launch->failure->error : NULL;
    launch->launch.lines = NULL;
    vm_text output = {0};
    vm_unlock(vm);
    merge(lines);
    if (error && error->has_thread)
        emit_thread(lines, &output, error->thread);
    else
        emit_all(lines, &output);
    bool out_of_memory = lines->out_of_memory;
    uint64_t dropped = error ? 0 : lines->dropped;
    vm_lines_free(lines);
    vm_lock(vm);
    if (dropped) notify_of_dropped(launch, dropped);
    vm_text_move(&launch->output, &output);
    if (out_of_memory) vm_task_fail(launch, KVM_ERROR_MEMORY, &vm->no_memory->error);
}
