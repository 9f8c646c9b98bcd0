/* Launches one kernel of CUDA C many times, and prints the mean milliseconds by device events.
 *
 *   PROGRAM IMAGE KERNEL LAUNCHES BLOCKS_X,Y,Z THREADS_X,Y,Z RESULT ARGUMENT...
 *
 * An argument is i:INTEGER, f:FLOAT, or a:FILE for an array. The last array is saved as the file RESULT. */
#include "session.h"

enum { FIRST_ARGUMENT = 7, MOST_ARGUMENTS = 16 };

typedef struct argument {
    union {
        int32_t integer;
        float real;
        CUdeviceptr address;
    } value;
    void *bytes; /* NULL unless it is an array */
    size_t size;
} argument;

static void read_sizes(char *text, unsigned sizes[3]) {
    for (int axis = 0; axis < 3; axis++) {
        const char *word = strsep(&text, ",");
        sizes[axis] = word ? parse_count(word) : 1;
    }
}

static void read_array(const session *s, const char *path, argument *array) {
    FILE *file = fopen(path, "rb");
    long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
    if (size <= 0 || fseek(file, 0, SEEK_SET)) fail(path, "cannot read it");
    array->size = (size_t)size;
    array->bytes = allocated(malloc(array->size));
    if (fread(array->bytes, array->size, 1, file) != 1 || fclose(file)) fail(path, "cannot read it");
    CALL(cuMemAlloc, &array->value.address, array->size);
    CALL(cuMemcpyHtoDAsync, array->value.address, array->bytes, array->size, s->stream);
}

static void save_array(const session *s, const char *path, const argument *array) {
    CALL(cuMemcpyDtoHAsync, array->bytes, array->value.address, array->size, s->stream);
    CALL(cuStreamSynchronize, s->stream);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(array->bytes, array->size, 1, file) != 1 || fclose(file))
        fail(path, "cannot write it");
}

/* Each launch is timed apart, as kvmrt's timeline does. */
static double mean_ms(const session *s, char **argv, void **params) {
    CUfunction kernel = kernel_named(s, argv[2]);
    unsigned launches = parse_count(argv[3]), grid[3], block[3];
    read_sizes(argv[4], grid);
    read_sizes(argv[5], block);
    CUevent(*marks)[2] = allocated(calloc(launches, sizeof *marks));
    for (unsigned k = 0; k < launches; k++) {
        CALL(cuEventCreate, &marks[k][0], CU_EVENT_DEFAULT);
        CALL(cuEventCreate, &marks[k][1], CU_EVENT_DEFAULT);
        CALL(cuEventRecord, marks[k][0], s->stream);
        CALL(cuLaunchKernel, kernel, grid[0], grid[1], grid[2], block[0], block[1], block[2], 0, s->stream,
             params, NULL);
        CALL(cuEventRecord, marks[k][1], s->stream);
    }
    CALL(cuStreamSynchronize, s->stream);
    double total = 0;
    for (unsigned k = 0; k < launches; k++) {
        float ms;
        CALL(cuEventElapsedTime, &ms, marks[k][0], marks[k][1]);
        CALL(cuEventDestroy, marks[k][0]);
        CALL(cuEventDestroy, marks[k][1]);
        total += ms;
    }
    free(marks);
    return total / launches;
}

int main(int argc, char **argv) {
    int count = argc - FIRST_ARGUMENT;
    if (count < 1 || count > MOST_ARGUMENTS)
        fail("usage", "PROGRAM IMAGE KERNEL LAUNCHES BLOCKS THREADS RESULT ARGUMENT...");
    session s;
    open_session(&s, argv[1]);
    argument arguments[MOST_ARGUMENTS] = {0}, *last_array = NULL;
    void *params[MOST_ARGUMENTS];
    for (int k = 0; k < count; k++) {
        const char *word = argv[FIRST_ARGUMENT + k];
        params[k] = &arguments[k].value;
        if (!strncmp(word, "i:", 2))
            arguments[k].value.integer = (int32_t)parse_count(word + 2);
        else if (!strncmp(word, "f:", 2))
            arguments[k].value.real = strtof(word + 2, NULL);
        else if (!strncmp(word, "a:", 2))
            read_array(&s, word + 2, last_array = &arguments[k]);
        else
            fail(word, "not an argument");
    }
    printf("%.6f\n", mean_ms(&s, argv, params));
    if (last_array) save_array(&s, argv[FIRST_ARGUMENT - 1], last_array);
    for (int k = 0; k < count; k++) {
        if (arguments[k].bytes) CALL(cuMemFree, arguments[k].value.address);
        free(arguments[k].bytes);
    }
    close_session(&s);
    return 0;
}
