/* A whole executor, small enough to read. Its device, "example", has memory of its own, and runs one thread
 * at a time through straight-line code on 32-bit scalars and one-dimensional arrays. It refuses the rest by
 * name.
 *
 *   cc -shared -fPIC -ffp-contract=off example.c -o example.so $(pkg-config --cflags --libs kvmrt) -lm
 *   KVM_EXECUTOR_PATH=. kvm devices */
#include <kvmrt/executor.h>
#include <kvmrt/reader.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MAX_VALUES = 256, MAX_INSTRUCTIONS = 256 };

typedef union word {
    uint32_t u;
    int32_t i;
    float f;
} word;

typedef struct kernel {
    kvm_reader *reader;
    uint32_t number;
    kvm_code_function function;
    kvm_code_value values[MAX_VALUES];
    kvm_code_instruction instructions[MAX_INSTRUCTIONS];
    uint32_t param_of[MAX_VALUES]; /* for an array */
} kernel;

__attribute__((format(printf, 3, 4))) static kvm_status fail(kvm_error *error, kvm_status status,
                                                             const char *format, ...) {
    *error = (kvm_error){.status = status};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return status;
}

/* ---- The device. It has no state but the VM's services, which so serve as `self` and as `device`. ---- */

static void *resize(void *device, void *block, size_t size) {
    const kvm_services *services = device;
    return services->allocator.resize(services->allocator.user, block, size);
}

static kvm_status open_driver(const kvm_services *services, void **self, uint32_t *device_count,
                              kvm_error *error) {
    (void)error;
    *self = (void *)services;
    *device_count = 1;
    return KVM_OK;
}

static void close_driver(void *self) {
    (void)self;
}

static void describe(void *self, uint32_t index, kvm_device_info *info) {
    (void)self;
    (void)index;
    snprintf(info->description, sizeof info->description, "an example that runs one thread at a time");
    info->kind = KVM_DEVICE_OTHER;
    info->max_block_threads = 1024;
    info->memory_bytes = info->max_array_bytes = UINT32_MAX;
}

static kvm_status open_device(void *self, uint32_t index, void **device, uint32_t *queues, kvm_error *error) {
    (void)index;
    (void)error;
    *device = self;
    *queues = 1;
    return KVM_OK;
}

static kvm_status allocate(void *device, uint64_t size, void **memory, kvm_error *error) {
    *memory = resize(device, NULL, size);
    return *memory ? KVM_OK : fail(error, KVM_ERROR_MEMORY, "the example device is out of memory");
}

static void free_memory(void *device, void *memory) {
    resize(device, memory, 0);
}

/* ---- Translating, which here is only reading and checking ---- */

static const char *lacking_for_value(const kvm_code_value *value) {
    kvm_type type = value->type;
    if (value->kind == KVM_VALUE_BUILTIN)
        return value->bits == KVM_BUILTIN_GID ? NULL : "built-ins but 'gid'";
    if (value->kind == KVM_VALUE_TABLE) return "tables";
    if (type.components > 1) return "vectors";
    if (type.rank > 1) return "arrays of several dimensions";
    return type.scalar == KVM_I32 || type.scalar == KVM_U32 || type.scalar == KVM_F32
               ? NULL
               : "types but i32, u32 and f32";
}

static bool knows(kvm_opcode opcode) {
    return opcode == KVM_OP_COPY || opcode == KVM_OP_ADD || opcode == KVM_OP_SUB || opcode == KVM_OP_MUL ||
           opcode == KVM_OP_FMA || opcode == KVM_OP_LOAD || opcode == KVM_OP_STORE || opcode == KVM_OP_LEN;
}

static kvm_status read_kernel(kernel *k, kvm_error *error) {
    kvm_reader_function(k->reader, k->number, &k->function);
    if (k->function.value_count > MAX_VALUES || k->function.instruction_count > MAX_INSTRUCTIONS)
        return fail(error, KVM_ERROR_UNSUPPORTED,
                    "the example device takes at most %d values and %d instructions", MAX_VALUES,
                    MAX_INSTRUCTIONS);
    for (uint32_t i = 0; i < k->function.instruction_count; i++) {
        kvm_reader_instruction(k->reader, k->number, i, &k->instructions[i]);
        if (knows(k->instructions[i].opcode)) continue;
        fail(error, KVM_ERROR_UNSUPPORTED, "the example device lacks '%s'", k->instructions[i].mnemonic);
        kvm_reader_place(k->reader, k->number, i, &error->at);
        return KVM_ERROR_UNSUPPORTED;
    }
    for (uint32_t i = 0; i < k->function.value_count; i++) {
        kvm_reader_value(k->reader, k->number, i, &k->values[i]);
        const char *lacking = lacking_for_value(&k->values[i]);
        if (lacking) return fail(error, KVM_ERROR_UNSUPPORTED, "the example device lacks all %s", lacking);
    }
    for (uint32_t i = 0; i < k->function.param_count; i++) k->param_of[k->function.params[i]] = i;
    return KVM_OK;
}

static void unload(void *device, void *loaded) {
    kvm_reader_close(((kernel *)loaded)->reader);
    resize(device, loaded, 0);
}

static kvm_status load(void *device, const kvm_kernel_source *source, void **loaded, kvm_error *error) {
    const kvm_services *services = device;
    kernel *k = resize(device, NULL, sizeof *k);
    if (!k) return fail(error, KVM_ERROR_MEMORY, "out of memory");
    k->number = source->function;
    kvm_status status =
        kvm_reader_open(source->module, source->module_size, &services->allocator, &k->reader, error);
    if (!status) status = read_kernel(k, error);
    if (status)
        unload(device, k);
    else
        *loaded = k;
    return status;
}

/* ---- Running ---- */

static char *address(kvm_region region) {
    return (char *)region.memory + region.offset;
}

static word compute(kvm_opcode opcode, bool is_float, word a, word b, word c) {
    switch (opcode) {
    case KVM_OP_ADD: return is_float ? (word){.f = a.f + b.f} : (word){.u = a.u + b.u};
    case KVM_OP_SUB: return is_float ? (word){.f = a.f - b.f} : (word){.u = a.u - b.u};
    case KVM_OP_MUL: return is_float ? (word){.f = a.f * b.f} : (word){.u = a.u * b.u};
    case KVM_OP_FMA: return (word){.f = fmaf(a.f, b.f, c.f)};
    default: return a;
    }
}

static kvm_status access_array(const kvm_job *job, const kvm_code_instruction *inst, word *words,
                               kvm_error *error) {
    const kernel *k = job->kernel;
    const kvm_kernel_arg *array = &job->args[k->param_of[inst->operands[0]]];
    if (inst->opcode == KVM_OP_LEN) {
        words[inst->results[0]].u = array->shape[0];
        return KVM_OK;
    }
    word written = words[inst->operands[1]];
    long long index = k->values[inst->operands[1]].type.scalar == KVM_I32 ? (long long)written.i : written.u;
    if (index < 0 || index >= array->shape[0])
        return fail(error, KVM_ERROR_TRAP, "%s[%lld] is out of bounds: the array has length %u",
                    k->values[inst->operands[0]].name, index, array->shape[0]);
    char *element = address(array->array) + index * sizeof(word);
    if (inst->opcode == KVM_OP_LOAD)
        memcpy(&words[inst->results[0]], element, sizeof(word));
    else
        memcpy(element, &words[inst->operands[2]], sizeof(word));
    return KVM_OK;
}

static void start_thread(const kvm_job *job, const uint32_t gid[3], word *words) {
    const kernel *k = job->kernel;
    for (uint32_t i = 0; i < k->function.value_count; i++) {
        const kvm_code_value *value = &k->values[i];
        bool is_gid = value->kind == KVM_VALUE_BUILTIN && value->component;
        words[i].u = is_gid ? gid[value->component - 1] : (uint32_t)value->bits;
    }
    for (uint32_t i = 0; i < k->function.param_count; i++)
        words[k->function.params[i]].u = (uint32_t)job->args[i].bits[0];
}

static kvm_status run_thread(const kvm_job *job, const uint32_t gid[3], kvm_error *error) {
    if (__atomic_load_n(job->stop, __ATOMIC_RELAXED)) return fail(error, KVM_ERROR_CANCELLED, "stopped");
    const kernel *k = job->kernel;
    word words[MAX_VALUES];
    start_thread(job, gid, words);
    for (uint32_t i = 0; i < k->function.instruction_count; i++) {
        const kvm_code_instruction *inst = &k->instructions[i];
        if (!k->values[inst->operands[0]].type.rank) {
            word operands[3] = {{0}};
            for (uint32_t n = 0; n < inst->operand_count; n++) operands[n] = words[inst->operands[n]];
            bool is_float = k->values[inst->results[0]].type.scalar == KVM_F32;
            words[inst->results[0]] = compute(inst->opcode, is_float, operands[0], operands[1], operands[2]);
        } else if (access_array(job, inst, words, error)) {
            kvm_reader_place(k->reader, k->number, i, &error->at);
            error->has_thread = 1;
            memcpy(error->thread, gid, sizeof error->thread);
            return KVM_ERROR_TRAP;
        }
    }
    return KVM_OK;
}

static kvm_status launch(const kvm_job *job, kvm_error *error) {
    kvm_status status = KVM_OK;
    uint32_t gid[3];
    for (gid[2] = 0; !status && gid[2] < job->threads[2]; gid[2]++)
        for (gid[1] = 0; !status && gid[1] < job->threads[1]; gid[1]++)
            for (gid[0] = 0; !status && gid[0] < job->threads[0]; gid[0]++)
                status = run_thread(job, gid, error);
    return status;
}

static kvm_status run_command(const kvm_command *c, kvm_error *error) {
    switch (c->kind) {
    case KVM_COMMAND_LAUNCH: return launch(c->job, error);
    case KVM_COMMAND_UPLOAD: memcpy(address(c->to), c->host, c->size); break;
    case KVM_COMMAND_DOWNLOAD: memcpy(c->host, address(c->from), c->size); break;
    case KVM_COMMAND_COPY: memcpy(address(c->to), address(c->from), c->size); break;
    case KVM_COMMAND_FILL:
        for (uint64_t at = 0; at < c->size; at += c->pattern_size)
            memcpy(address(c->to) + at, c->host, c->pattern_size);
        break;
    }
    return KVM_OK;
}

static kvm_status execute(void *device, uint32_t queue, kvm_command *const *commands, size_t count,
                          size_t *done, kvm_error *error) {
    (void)device;
    (void)queue;
    for (*done = 0; *done < count; ++*done) {
        kvm_status status = run_command(commands[*done], error);
        if (status) return status;
    }
    return KVM_OK;
}

const kvm_executor *kvm_executor_entry(void) {
    static const kvm_executor executor = {
        .version = KVM_EXECUTOR_VERSION,
        .name = "example",
        .open = open_driver,
        .close = close_driver,
        .describe = describe,
        .open_device = open_device,
        .load = load,
        .unload = unload,
        .execute = execute,
        .allocate = allocate,
        .free = free_memory,
    };
    return &executor;
}
