/* The part of a sum that its workers share. */
#include "exec_cpu/sums/accumulator.h"

#include <sched.h>
#include <string.h>

enum { FIRST_CHUNK = 3, LARGEST_CHUNK = 255 };

double *cpu_clear_plane(void *memory, size_t size) {
    double *plane = memory;
    for (size_t i = 0; plane && i < size / sizeof *plane; i++) plane[i] = -0.0;
    return plane;
}

static void *carve_zeros(cpu_slabs *slabs, size_t size) {
    void *memory = cpu_carve(slabs, size);
    return memory ? memset(memory, 0, size) : NULL;
}

bool cpu_spill(cpu_slabs *slabs, const cpu_sum *sum, cpu_bucket *bucket, size_t cell, double term) {
    if (!bucket->groups)
        bucket->groups =
            carve_zeros(slabs, (cpu_bucket_cells(sum, bucket) / CPU_LONGS_PER_GROUP + 1) * sizeof(void *));
    if (!bucket->groups) return false;
    cpu_long_group **group = &bucket->groups[cell / CPU_LONGS_PER_GROUP];
    if (!*group) *group = carve_zeros(slabs, sizeof **group);
    if (!*group) return false;
    cpu_limb **number = &(*group)->longs[cell % CPU_LONGS_PER_GROUP];
    if (!*number) *number = carve_zeros(slabs, (size_t)cpu_count_limbs(sum->is_f64) * sizeof **number);
    if (!*number) return false;
    cpu_long_add(*number, term, sum->is_f64);
    return true;
}

/* The long integer that takes a record, or NULL. */
static cpu_limb *long_for(const cpu_sum *sum, const cpu_bucket *bucket, cpu_record record) {
    size_t cell = cpu_in_bucket(sum, record.cell);
    const cpu_long_group *group = bucket->groups ? bucket->groups[cell / CPU_LONGS_PER_GROUP] : NULL;
    return group && isfinite(record.value) ? group->longs[cell % CPU_LONGS_PER_GROUP] : NULL;
}

/* Long integers outgrow the caches, so those of many records are asked for before any is added to. */
static bool add_all(cpu_slabs *slabs, const cpu_sum *sum, cpu_bucket *bucket, const cpu_record *records,
                    size_t count) {
    enum { AT_ONCE = 64 };
    bool is_f64 = sum->is_f64;
    for (size_t done = 0; done < count; done += AT_ONCE) {
        const cpu_record *r = records + done;
        size_t taken = count - done < AT_ONCE ? count - done : AT_ONCE;
        cpu_limb *longs[AT_ONCE];
        for (size_t i = 0; i < taken; i++) {
            longs[i] = long_for(sum, bucket, r[i]);
            if (!longs[i]) continue;
            const cpu_limb *first = longs[i] + cpu_digits_of(r[i].value, is_f64).place / 32;
            __builtin_prefetch(first, 1);
            __builtin_prefetch(first + 2, 1);
        }
        for (size_t i = 0; i < taken; i++) {
            if (longs[i])
                cpu_long_add(longs[i], r[i].value, is_f64);
            else if (!cpu_add_in_bucket(slabs, sum, bucket, cpu_in_bucket(sum, r[i].cell), r[i].value))
                return false;
        }
    }
    return true;
}

bool cpu_add_records(cpu_slabs *slabs, const cpu_sum *sum, cpu_bucket *bucket) {
    for (const cpu_chunk *chunk = bucket->chunks; chunk; chunk = chunk->next)
        if (!add_all(slabs, sum, bucket, chunk->records, chunk->count)) return false;
    return true;
}

static bool keep_records(cpu_slabs *slabs, cpu_bucket *bucket, const cpu_record *records, size_t count) {
    bucket->record_count += (uint32_t)count;
    for (const cpu_record *r = records; r < records + count; r++) {
        cpu_chunk *chunk = bucket->chunks;
        if (!chunk || chunk->count == chunk->capacity) {
            uint32_t capacity = bucket->record_count + FIRST_CHUNK;
            if (capacity > LARGEST_CHUNK) capacity = LARGEST_CHUNK;
            chunk = cpu_carve(slabs, sizeof *chunk + capacity * sizeof *r);
            if (!chunk) return false;
            *chunk = (cpu_chunk){.next = bucket->chunks, .capacity = capacity};
            bucket->chunks = chunk;
        }
        chunk->records[chunk->count++] = *r;
    }
    return true;
}

static bool give_to_bucket(cpu_slabs *slabs, const cpu_sum *sum, cpu_bucket *bucket,
                           const cpu_record *records, size_t count) {
    if (!bucket->plane) {
        size_t cells = cpu_bucket_cells(sum, bucket);
        if (bucket->record_count + count <= cells / CPU_CELLS_PER_TERM)
            return keep_records(slabs, bucket, records, count);
        size_t size = cpu_plane_size(sum, cells);
        bucket->plane = cpu_clear_plane(cpu_carve(slabs, size), size);
        if (!bucket->plane || !cpu_add_records(slabs, sum, bucket)) return false;
        bucket->chunks = NULL;
    }
    return add_all(slabs, sum, bucket, records, count);
}

bool cpu_deposit(cpu_slabs *slabs, const cpu_sum *sum, const cpu_record *records, size_t count) {
    for (size_t first = 0, end = 0; first < count; first = end) {
        uint64_t number = records[first].cell >> sum->shift;
        while (end < count && records[end].cell >> sum->shift == number) end++;
        cpu_bucket *bucket = &sum->buckets[number];
        while (__atomic_exchange_n(&bucket->is_locked, true, __ATOMIC_ACQUIRE)) (void)sched_yield();
        bool has_memory = give_to_bucket(slabs, sum, bucket, records + first, end - first);
        __atomic_store_n(&bucket->is_locked, false, __ATOMIC_RELEASE);
        if (!has_memory) return false;
    }
    return true;
}
