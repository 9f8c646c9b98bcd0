/* What a tape holds.
 *
 * A tape is a list of **entries**, one for each piece of work. An entry has a **use** for each array that it
 * names. Host functions are taken apart into the same entries, and their floats are **nodes**, joined by
 * **links** that carry a partial derivative. So nothing has to interpret a host function again.
 *
 * A use may have a **snapshot**: a copy of the bytes that the entry saw. The entries are cut into
 * **segments**, and the first use of any bytes in a segment always has one. Those are the segment's
 * **checkpoint**, from which the others can be made again; see checkpoints.c.
 *
 * The tape holds none of the user's buffers. It knows each by its serial number, as a **storage**.
 * Everything that takes a tape or a recorder runs under bc_try on the tape's arena, with the VM's lock free.
 */
#ifndef VM_TAPE_TAPE_H
#define VM_TAPE_TAPE_H

#include "vm/module/module.h"
#include "vm/sched/task.h"
#include "vm/tape/spares.h"

#include <kvmrt/tape.h>

typedef struct vm_snapshot {
    kvm_buffer *buffer; /* NULL for zeros */
    uint32_t references;
} vm_snapshot;

/* The numbers of entries below are BC_NONE where there is none. */
typedef struct vm_tape_storage {
    uint64_t size;
    uint32_t first_entry, last_entry, last_write;
    uint32_t last_queued_write; /* the last that was no host function's store */
    uint32_t last_whole;        /* the last entry that used all of it */
    uint32_t known_from;        /* the entry behind the last write that cannot be repeated, or 0 */
    uint32_t start;             /* the entry behind those that gave a new buffer its first contents, or 0 */
    bool is_new;                /* it was made while the tape was recording, and nothing has read it yet */
} vm_tape_storage;

typedef struct vm_tape_use {
    uint64_t offset, size;
    vm_snapshot *snapshot; /* or NULL; an upload's holds the new bytes */
    uint32_t storage;
    uint32_t previous; /* the last use of the very same bytes */
    uint32_t
        covered_by; /* the last entry that had all of these bytes, if they can be recomputed from there */
    uint32_t last_write; /* the last entry that changed the storage, when the snapshot was due */
    bool replaces;       /* it writes every byte and reads none */
} vm_tape_use;

typedef union vm_tape_arg {
    struct {
        uint32_t use; /* counted from the entry's first */
        uint32_t shape[KVM_MAX_RANK];
    };
    struct {
        uint64_t bits[KVM_MAX_COMPONENTS];
        uint32_t nodes[KVM_MAX_COMPONENTS];
    };
} vm_tape_arg;

typedef struct vm_tape_launch {
    const kvm_function *kernel;
    const struct bc_dependence *dependence;
    kvm_device *device;
    uint32_t threads[3];
    bc_loc loc;       /* where it was queued: in the kernel's module, unless there is a `file` */
    const char *file; /* the caller's own source, or NULL */
    vm_tape_arg args[];
} vm_tape_launch;

typedef struct vm_tape_fill {
    uint32_t pattern_size;
    uint32_t node_count; /* 0, or one for each scalar of an element */
    uint32_t nodes[BC_MAX_ELEMENT_SCALARS];
    uint64_t pattern[BC_MAX_ELEMENT_SCALARS];
} vm_tape_fill;

/* Where a detour stands in the caller's own source. */
typedef struct vm_tape_place {
    const char *file; /* or NULL */
    uint32_t line;
} vm_tape_place;

typedef enum vm_entry_kind {
    VM_ENTRY_LAUNCH,
    VM_ENTRY_FILL,
    VM_ENTRY_COPY, /* its uses are the source, then the destination */
    VM_ENTRY_UPLOAD,
    VM_ENTRY_LOAD, /* one scalar, by a host function */
    VM_ENTRY_STORE,
    VM_ENTRY_MAP,     /* the host program may have changed any part of the buffer */
    VM_ENTRY_DETOUR,  /* the host program has carried values from its first use into its second */
    VM_ENTRY_GRADIENT /* another tape's result */
} vm_entry_kind;

typedef struct vm_tape_entry {
    uint8_t kind;   /* a vm_entry_kind */
    uint8_t scalar; /* of a load, a store, or a fill that has nodes */
    uint8_t use_count;
    uint32_t first_use;
    uint32_t links_before; /* how many the tape had at this point */
    uint32_t node;         /* of a load or a store; node 0 stands for every constant */
    union {
        const vm_tape_launch *launch;
        const vm_tape_fill *fill;   /* NULL for zeros */
        const vm_tape_place *place; /* of a detour */
        uint64_t bits;              /* of a load or a store, as they lie in memory */
    };
} vm_tape_entry;

/* Node `to` changes by `weight` times the change of node `from`. */
typedef struct vm_tape_link {
    uint32_t to, from;
    double weight;
} vm_tape_link;

/* A node through which no gradient may pass. */
typedef struct vm_tape_refusal {
    uint32_t node;
    bc_loc loc;
    const kvm_function *host;
    const char *text; /* the cause, a line break, and the way out */
} vm_tape_refusal;

/* A host function that returned. It has a node for each component, or for each array. */
typedef struct vm_tape_call {
    uint64_t id;
    const kvm_function *function;
    const uint32_t *args, *results;
} vm_tape_call;

typedef struct vm_last_use {
    uint32_t entry, use;
} vm_last_use;

typedef struct vm_segment {
    uint32_t first_entry;
    uint64_t bytes; /* of the snapshots in it that a gradient may read */
} vm_segment;

struct kvm_tape {
    kvm_vm *vm;
    vm_link link; /* among those that are recording */
    atomic_bool is_recording;
    bc_arena *arena;
    kvm_error error; /* why it stopped recording early, if its status is not KVM_OK */

    BC_LIST(vm_tape_entry) entries;
    BC_LIST(vm_tape_use) uses;
    BC_LIST(vm_tape_storage) storages;
    BC_LIST(vm_tape_link) links;
    BC_LIST(vm_tape_refusal) refusals;
    BC_LIST(vm_tape_call) calls;
    uint64_t first_number;
    BC_LIST(uint32_t) numbers; /* the node of each, from the first on */
    uint32_t node_count;
    uint32_t node_base; /* the running host function counts its nodes from here */
    /* From an element to how many values of host functions' `atomic.min` or `max` tie there, if several do.
     */
    bc_map ties;
    uint32_t next_ties; /* that count, for the store that comes next */

    uint64_t first_serial; /* of the buffers that were made later */
    bc_map serials;        /* of storages, plus one */
    bc_map regions;        /* from a storage, an offset and a size to one of `last_uses`, plus one */
    BC_LIST(vm_last_use) last_uses;
    bc_map kept_modules, kept_files;
    BC_LIST(kvm_module *) modules;
    BC_LIST(const char *) files;

    BC_LIST(vm_segment) segments;
    bc_map
        contents; /* from the hash of some of the host program's bytes to a use that saved them, plus one */
    uint64_t ample_bytes, held_bytes;
    uint64_t segment_bytes; /* at which a segment ends */
    bool keeps_all;
    vm_spares spares;
};

/* A tape that is taking down one piece of work. */
typedef struct vm_recorder {
    kvm_tape *tape;
    vm_call *call; /* the host function that the work is a step of, or NULL */
    bc_loc loc;
} vm_recorder;

/* NOLINTBEGIN(bugprone-macro-parentheses): `bit` is declared */
#define EACH_BIT(bit, mask)                                                                     \
    for (uint64_t rest_ = (mask), bit; rest_ && (bit = (uint64_t)__builtin_ctzll(rest_), true); \
         rest_ &= rest_ - 1)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline vm_tape_use *vm_entry_use(const kvm_tape *tape, const vm_tape_entry *entry, uint32_t index) {
    return &tape->uses.at[entry->first_use + index];
}

/* For these two, `entry` may be one past the last. */
static inline uint32_t vm_links_before(const kvm_tape *tape, uint32_t entry) {
    return entry < tape->entries.count ? tape->entries.at[entry].links_before : tape->links.count;
}

static inline uint32_t vm_first_use(const kvm_tape *tape, uint32_t entry) {
    return entry < tape->entries.count ? tape->entries.at[entry].first_use : tape->uses.count;
}

static inline uint32_t vm_segment_end(const kvm_tape *tape, uint32_t segment) {
    return segment + 1 < tape->segments.count ? tape->segments.at[segment + 1].first_entry
                                              : tape->entries.count;
}

/* Whether running a segment again needs the use's own snapshot. */
static inline bool vm_is_in_checkpoint(const vm_tape_use *use, const vm_segment *segment) {
    return !use->replaces && (use->covered_by == BC_NONE || use->covered_by < segment->first_entry);
}

/* Whether a use sees the very bytes that an earlier one did, with nothing written between. */
static inline bool vm_sees_the_same(const vm_tape_use *use, const vm_tape_use *previous) {
    return use->last_write == previous->last_write;
}

static inline bool vm_holds_floats(kvm_scalar scalar) {
    return bc_is_float(bc_widened(scalar));
}

/* ---- tape.c ---- */

/* Runs `record` for each tape that is recording. One that fails keeps its error, and records no more. The
 * caller has the turn, or is the host function that was submitted last. */
void vm_tapes_record(kvm_vm *vm, vm_call *call, bc_loc loc, void (*record)(vm_recorder *r, const void *what),
                     const void *what);

/* The same for any other caller. `number`, unless it is NULL, gets a new one, which `record` must list. */
kvm_status vm_tapes_record_in_turn(kvm_vm *vm, void (*record)(vm_recorder *r, const void *what),
                                   const void *what, uint64_t *number, kvm_error *error);

/* Tells the tapes that are recording about a gradient's new buffer. */
kvm_status vm_tapes_note_gradient(kvm_buffer *buffer, kvm_error *error);

/* ---- notes.c ---- */

/* Checks an array of any type, which no parameter describes. */
kvm_status vm_check_array(const kvm_vm *vm, const kvm_value *array, const char *what, kvm_error *error);

/* These two never throw. An id of 0 finds the last call. */
uint32_t vm_node_of_number(const kvm_tape *tape, uint64_t number);
const vm_tape_call *vm_find_call(const kvm_tape *tape, uint64_t id);

/* The nodes of an argument or a result, or NULL unless it is a float or a vector of floats. */
const uint32_t *vm_nodes_of_call(const vm_tape_call *call, bool is_argument, uint32_t index);

/* Joins the numbers of a task that the host program submits to its arguments. A host function's have the
 * nodes from `node_base + 1` on. */
void vm_number_launch(const kvm_tape *tape, const vm_task *task, vm_tape_launch *launch);
void vm_number_call(kvm_tape *tape, const vm_task *task);

/* ---- record.c ---- */

/* The pointer holds until the next entry. */
vm_tape_entry *vm_add_entry(vm_recorder *r, vm_entry_kind kind);

/* Gives the last entry a use that writes every byte of the range. */
vm_tape_use *vm_add_replacement(vm_recorder *r, const kvm_buffer *buffer, uint64_t offset, uint64_t size);

/* Adds a load or a store, which takes no snapshot. */
vm_tape_entry *vm_add_access(vm_recorder *r, vm_entry_kind kind, const kvm_buffer *buffer, uint64_t offset,
                             kvm_scalar scalar);

/* How many tied values the element of the last entry, a load, stands for: 1 or more. */
uint32_t vm_count_loaded_ties(const kvm_tape *tape);

/* Both come before the task is submitted. The first gives its record, for the nodes to be filled in. */
vm_tape_launch *vm_record_launch(vm_recorder *r, const vm_task *task);
void vm_record_transfer(vm_recorder *r, const vm_transfer *transfer);

/* A write whose bytes the tape does not get to see. `kind` may be VM_ENTRY_UPLOAD, for constants. */
void vm_record_unseen_write(vm_recorder *r, vm_entry_kind kind, const kvm_buffer *buffer);

/* It takes no snapshot, and changes no bytes. */
void vm_record_detour(vm_recorder *r, const kvm_value *to, const kvm_value *from, vm_tape_place place);

void vm_keep_module(kvm_tape *tape, kvm_module *module);

/* BC_NONE if the tape has not met the buffer. Never throws. */
uint32_t vm_find_storage(const kvm_tape *tape, const kvm_buffer *buffer);

/* ---- checkpoints.c ---- */

/* Comes before each entry. */
void vm_end_segment_if_full(kvm_tape *tape);

/* Gives the last use a snapshot of its buffer, if its checkpoint needs one or `is_wanted`. */
void vm_save_use(vm_recorder *r, kvm_buffer *buffer, bool is_wanted);
/* Gives it one of zeros, whatever the buffer holds. */
void vm_save_zeros(vm_recorder *r);
/* Gives it one of the bytes that it uploads. */
void vm_save_upload(vm_recorder *r, const void *bytes);

/* Never throws. */
void vm_drop_snapshots(kvm_tape *tape);

#endif
