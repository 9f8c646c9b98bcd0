/* The cache as an executor meets it: single entries, damage, eviction and threads. */
#include "tests/api/mock.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <uv.h>

enum { BLOCK = 4096, NOBODY = 65534 };

static char scratch[] = "/tmp/kvmrt-cache-XXXXXX";
static const kvm_services *services;
static kvm_vm_options options;
static bool leaves_root;

static kvm_status open_driver(const kvm_services *given, void **self, uint32_t *count, kvm_error *why) {
    services = given;
    return kvm_executor_entry()->open(given, self, count, why);
}

/* A new VM, so nothing is left in memory. */
static void restart_as(const char *name) {
    static kvm_executor table;
    stop();
    start_with(&options, kernels);
    table = *kvm_executor_entry();
    table.name = name;
    table.open = open_driver;
    OK(kvm_executor_register(vm, &table, &error));
    device_named(name);
}

static void restart(void) {
    restart_as("one");
}

/* Root may write anywhere, so it runs these tests as another user. */
static void set_up(void) {
    if (leaves_root) ck_assert_int_eq(seteuid(NOBODY), 0);
    memcpy(scratch + sizeof scratch - 7, "XXXXXX", 7);
    ck_assert_ptr_nonnull(mkdtemp(scratch));
    ck_assert_int_eq(chdir(scratch), 0);
    options = (kvm_vm_options){.cache_dir = "cache"};
    restart();
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void tear_down(void) {
    if (leaves_root) ck_assert_int_eq(seteuid(0), 0);
    ck_assert_int_eq(nftw(scratch, remove_one, 4, FTW_DEPTH | FTW_PHYS), 0);
}

/* The value under key `number` is `size` times the byte `fill`. */
static void store(uint32_t number, int fill, size_t size) {
    char *value = malloc(size + 1);
    if (!value) abort();
    memset(value, fill, size);
    services->cache_store(services, &(kvm_cache_key){.bytes = &number, .size = sizeof number}, value, size);
    free(value);
}

/* Its byte, or 0 if it is empty; -1 for a miss, and -2 for a hit that is wrong. */
static int find(uint32_t number, size_t size) {
    void *value;
    size_t found_size;
    if (!services->cache_find(services, &(kvm_cache_key){.bytes = &number, .size = sizeof number}, &value,
                              &found_size))
        return -1;
    const unsigned char *bytes = value;
    int fill = found_size != size ? -2 : !size ? 0 : memcmp(bytes, bytes + 1, size - 1) == 0 ? bytes[0] : -2;
    services->allocator.resize(services->allocator.user, value, 0);
    return fill;
}

static kvm_cache_info described(void) {
    kvm_cache_info info = {.size = sizeof info};
    OK(kvm_cache_describe(vm, &info, &error));
    return info;
}

typedef struct path {
    char text[64];
} path;

static path only_file(void) {
    glob_t found;
    path only;
    ck_assert_int_eq(glob("cache/*.entry", 0, NULL, &found), 0);
    ck_assert_uint_eq(found.gl_pathc, 1);
    snprintf(only.text, sizeof only.text, "%s", found.gl_pathv[0]);
    globfree(&found);
    return only;
}

/* Key 1 misses, and then can be stored again. */
static void expect_rebuild(void) {
    restart();
    ck_assert_int_eq(find(1, 10), -1);
    store(1, 'a', 10);
    restart();
    ck_assert_int_eq(find(1, 10), 'a');
}

START_TEST(entries_outlive_the_vm_and_are_replaced)
{
    ck_assert_int_eq(find(1, 10), -1);
    ck_assert_int_eq(access("cache", F_OK), -1);
    store(1, 'a', 10);
    store(2, 'b', 0);
    store(1, 'c', 20);
    for (int pass = 0; pass < 2; pass++, restart()) {
        ck_assert_int_eq(find(1, 20), 'c');
        ck_assert_int_eq(find(2, 0), 0);
        ck_assert_int_eq(find(3, 0), -1);
    }
    restart_as("two");
    ck_assert_int_eq(find(1, 20), -1);
}

START_TEST(memory_serves_without_a_folder_and_is_bounded)
{
    enum { SIZE = 10 << 20 };
    options.cache_dir = "";
    restart();
    for (uint32_t i = 1; i <= 3; i++) store(i, (int)i, SIZE);
    ck_assert_int_eq(find(1, SIZE), 1);
    store(4, 4, SIZE);
    for (uint32_t i = 1; i <= 4; i++) ck_assert_int_eq(find(i, SIZE), i == 2 ? -1 : (int)i);
    OK(kvm_cache_clear(vm, &error));
    ck_assert_int_eq(find(1, SIZE), -1);
    ck_assert_str_eq(described().problem, "no folder is set");
}

START_TEST(any_changed_byte_and_any_other_length_is_a_miss)
{
    store(1, 'a', 10);
    off_t size = (off_t)described().bytes;
    for (off_t at = 0; at < size; at++) {
        int file = open(only_file().text, O_RDWR);
        unsigned char byte = 0;
        ck_assert_int_eq(pread(file, &byte, 1, at), 1);
        byte ^= 0x80;
        ck_assert_int_eq(pwrite(file, &byte, 1, at), 1);
        close(file);
        expect_rebuild();
        ck_assert_int_eq(truncate(only_file().text, at), 0);
        expect_rebuild();
    }
    ck_assert_int_eq(truncate(only_file().text, size + 1), 0);
    expect_rebuild();
}

START_TEST(a_sound_entry_of_another_key_is_a_miss)
{
    store(2, 'b', 10);
    ck_assert_int_eq(rename(only_file().text, "other"), 0);
    store(1, 'a', 10);
    ck_assert_int_eq(rename("other", only_file().text), 0);
    expect_rebuild();
}

START_TEST(only_a_private_plain_file_is_read)
{
    store(1, 'a', 10);
    path name = only_file();
    ck_assert_int_eq(chmod(name.text, 0602), 0);
    expect_rebuild();
    ck_assert(rename(name.text, "cache/moved") == 0 && symlink("moved", name.text) == 0);
    expect_rebuild();
    ck_assert(unlink(name.text) == 0 && mkfifo(name.text, 0600) == 0);
    expect_rebuild();
}

START_TEST(the_folder_of_another_user_is_not_used)
{
    store(1, 'a', 10);
    if (leaves_root)
        ck_assert_int_eq(seteuid(0), 0);
    else
        options.cache_dir = "/";
    restart();
    ck_assert_int_eq(find(1, 10), -1);
    ck_assert_str_eq(described().problem, "it belongs to another user");
    FAILS(kvm_cache_clear(vm, &error), KVM_ERROR_FILE, "another user");
}

START_TEST(a_read_only_folder_still_serves)
{
    store(1, 'a', 10);
    ck_assert_int_eq(chmod("cache", 0500), 0);
    restart();
    store(2, 'b', 10);
    ck_assert(find(1, 10) == 'a' && find(2, 10) == 'b');
    ck_assert_uint_eq(described().entries, 1);
    ck_assert_str_eq(described().problem, "it is read-only");
    FAILS(kvm_cache_clear(vm, &error), KVM_ERROR_FILE, "permission denied");
    ck_assert_int_eq(chmod("cache", 0700), 0);
}

START_TEST(a_limit_on_files_raises_no_signal)
{
    enum { SIZE = 1 << 20 };
    struct rlimit before;
    ck_assert_int_eq(getrlimit(RLIMIT_FSIZE, &before), 0);
    signal(SIGXFSZ, SIG_DFL);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){SIZE, before.rlim_max}), 0);
    store(1, 'a', SIZE);
    ck_assert_int_eq(setrlimit(RLIMIT_FSIZE, &before), 0);
    ck_assert_int_eq(find(1, SIZE), 'a');
    ck_assert_uint_eq(described().bytes, 0);
}

/* Dates each file that has not been dated yet. */
static void date_new_files(time_t when) {
    glob_t found;
    ck_assert_int_eq(glob("cache/*.entry", 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct stat status;
        ck_assert_int_eq(stat(found.gl_pathv[i], &status), 0);
        if (status.st_mtime > when)
            utimensat(AT_FDCWD, found.gl_pathv[i], (struct timespec[]){{when, 0}, {when, 0}}, 0);
    }
    globfree(&found);
}

START_TEST(what_has_gone_unused_longest_is_evicted)
{
    /* The 17th entry passes the cap, and eviction leaves seven eighths of it. */
    options.max_cache_bytes = (uint64_t)16 * BLOCK;
    restart();
    for (uint32_t i = 1; i <= 16; i++) {
        store(i, (int)i, 10);
        date_new_files(i);
    }
    ck_assert_uint_eq(described().entries, 16);
    restart();
    ck_assert_int_eq(find(1, 10), 1);
    store(17, 17, 10);
    store(18, 18, (size_t)9 * BLOCK);
    restart();
    for (uint32_t i = 1; i <= 18; i++)
        ck_assert_int_eq(find(i, 10), (i >= 2 && i <= 4) || i == 18 ? -1 : (int)i);
}

START_TEST(the_cap_holds_though_the_tally_is_lost)
{
    options.max_cache_bytes = (uint64_t)64 * BLOCK;
    restart();
    for (uint32_t i = 0; i < 200; i++) {
        store(i, 'a', i * 997 % (5 * BLOCK));
        if (i % 50 == 0) ck_assert_int_eq(unlink("cache/kvmrt.tally"), 0);
        ck_assert_uint_le(described().bytes, options.max_cache_bytes);
    }
    ck_assert_uint_gt(described().entries, 8);
}

enum { THREADS = 4, SHARED_KEYS = 5 };

static void churn(void *wrong) {
    for (uint32_t i = 0; i < 200; i++) {
        uint32_t number = i % SHARED_KEYS + 1;
        int found = find(number, BLOCK);
        if (found != -1 && found != (int)number) ++*(atomic_uint *)wrong;
        store(number, (int)number, BLOCK);
        if (i % 16 == 0 && kvm_cache_clear(vm, NULL)) ++*(atomic_uint *)wrong;
    }
}

START_TEST(threads_store_find_and_clear_at_once)
{
    uv_thread_t threads[THREADS];
    atomic_uint wrong = 0;
    for (int i = 0; i < THREADS; i++) ck_assert_int_eq(uv_thread_create(&threads[i], churn, &wrong), 0);
    for (int i = 0; i < THREADS; i++) uv_thread_join(&threads[i]);
    ck_assert_uint_eq(wrong, 0);
    ck_assert_int_eq(find(SHARED_KEYS, BLOCK), SHARED_KEYS);
}

static atomic_int allocations_left = -1;

static void *fail_once(void *user, void *block, size_t size) {
    (void)user;
    if (size) return allocations_left-- == 0 ? NULL : realloc(block, size);
    free(block);
    return NULL;
}

START_TEST(a_failed_allocation_is_at_worst_a_miss)
{
    options.allocator.resize = fail_once;
    for (int nth = 0, left = -1; left < 0; nth++) {
        restart();
        OK(kvm_cache_clear(vm, &error));
        store(1, 'a', 10);
        restart();
        allocations_left = nth;
        int first = find(1, 10);
        store(2, 'b', 10);
        int second = find(2, 10);
        left = atomic_exchange(&allocations_left, -1);
        ck_assert(first == 'a' || (first == -1 && left < 0));
        ck_assert(second == 'b' || (second == -1 && left < 0));
    }
}

START_TEST(misuse_is_refused)
{
    FAILS(kvm_cache_describe(NULL, &(kvm_cache_info){0}, &error), KVM_ERROR_ARGUMENT, "VM is NULL");
    FAILS(kvm_cache_describe(vm, NULL, &error), KVM_ERROR_ARGUMENT, "kvm_cache_info is NULL");
    FAILS(kvm_cache_clear(NULL, &error), KVM_ERROR_ARGUMENT, "VM is NULL");
    FAILS(kvm_emit(NULL, "ptx", NULL, NULL, &error), KVM_ERROR_ARGUMENT, "NULL");
    FAILS(kvm_emit(kvm_module_find(module, "mix"), NULL, NULL, NULL, &error), KVM_ERROR_ARGUMENT,
          "target is NULL");
    FAILS(kvm_emit(kvm_module_find(module, "mix"), "ptx", NULL, NULL, &error), KVM_ERROR_ARGUMENT,
          "writer is NULL");
    kvm_executor half = *mock_executor();
    half.target = "half";
    FAILS(kvm_executor_register(vm, &half, &error), KVM_ERROR_ARGUMENT, "lacks 'emit'");
}

int main(void) {
    Suite *suite;
    TCase *tests = new_case(&suite, "cache");
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, entries_outlive_the_vm_and_are_replaced);
    tcase_add_test(tests, memory_serves_without_a_folder_and_is_bounded);
    tcase_add_test(tests, any_changed_byte_and_any_other_length_is_a_miss);
    tcase_add_test(tests, a_sound_entry_of_another_key_is_a_miss);
    tcase_add_test(tests, only_a_private_plain_file_is_read);
    leaves_root = geteuid() == 0 && seteuid(NOBODY) == 0 && seteuid(0) == 0;
    if (leaves_root || geteuid() != 0) {
        tcase_add_test(tests, the_folder_of_another_user_is_not_used);
        tcase_add_test(tests, a_read_only_folder_still_serves);
    } else {
        puts("skipped: the two tests of permissions, since root is the only user here");
    }
    tcase_add_test(tests, a_limit_on_files_raises_no_signal);
    tcase_add_test(tests, what_has_gone_unused_longest_is_evicted);
    tcase_add_test(tests, the_cap_holds_though_the_tally_is_lost);
    tcase_add_test(tests, threads_store_find_and_clear_at_once);
    tcase_add_test(tests, a_failed_allocation_is_at_worst_a_miss);
    tcase_add_test(tests, misuse_is_refused);
    return run_suite(suite);
}
