/* One file for each entry, written under a temporary name and renamed. Nothing is synced: the checksum finds
 * what a crash leaves. Files are reached through a descriptor of the folder, whose owner and mode have been
 * checked, and those with other names than ours are never touched.
 *
 * Listing the folder at each write would take quadratic time. So each writer appends a byte to the tally for
 * each block that it adds, and the folder is listed only when the tally passes the cap. That corrects it. */
#include "vm/cache/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

#define ENTRY_SUFFIX ".entry"
#define PARTIAL_SUFFIX ".partial"
#define TALLY "kvmrt.tally"

enum {
    HASH_DIGITS = 32,
    BLOCK = 4096,
    FRESH_SECONDS = 3600, /* a hit renews a file that is older than this */
    SLACK_PARTS = 8,      /* eviction frees this fraction of the cap */
    OPEN_FLAGS = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK
};

typedef struct file_name {
    char text[HASH_DIGITS + sizeof PARTIAL_SUFFIX];
} file_name;

typedef struct file {
    file_name name;
    uint64_t size;
    struct timespec used;
} file;

typedef struct listing {
    file *files;
    size_t count, capacity;
} listing;

static file_name name_of(XXH128_hash_t hash, const char *suffix) {
    file_name name;
    (void)snprintf(name.text, sizeof name.text, "%016" PRIx64 "%016" PRIx64 "%s", hash.high64, hash.low64,
                   suffix);
    return name;
}

static bool is_named(const char *name, const char *suffix) {
    return strspn(name, "0123456789abcdef") == HASH_DIGITS && !strcmp(name + HASH_DIGITS, suffix);
}

static uint64_t blocks_of(uint64_t bytes) {
    return (bytes + BLOCK - 1) / BLOCK;
}

/* Entries hold code that will run, so only their user may be able to write them. */
static const char *distrust(const struct stat *status) {
    if (status->st_uid != geteuid()) return "it belongs to another user";
    return status->st_mode & (S_IWGRP | S_IWOTH) ? "other users can write to it" : NULL;
}

/* A descriptor, or -1 with the reason in `problem`, which a folder that is only missing leaves alone. */
static int open_folder(const vm_folder *folder, const char **problem) {
    int descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status)) {
        if (errno != ENOENT) *problem = uv_strerror(uv_translate_sys_error(errno));
    } else if (!(*problem = distrust(&status))) {
        return descriptor;
    }
    if (descriptor >= 0) close(descriptor);
    return -1;
}

static void make_folders(const char *path) {
    char part[PATH_MAX];
    size_t length = strlen(path);
    if (length >= sizeof part) return;
    for (size_t end = 1; end <= length; end++) {
        if (path[end] && path[end] != '/') continue;
        memcpy(part, path, end);
        part[end] = '\0';
        (void)mkdir(part, S_IRWXU);
    }
}

/* ---- Reading ---- */

static bool read_all(int descriptor, char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = read(descriptor, bytes + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (!count || errno != EINTR)
            return false;
    }
    return true;
}

static vm_entry *read_entry(const vm_folder *folder, int descriptor, const vm_key *key) {
    struct stat status;
    if (fstat(descriptor, &status) || !S_ISREG(status.st_mode) || distrust(&status)) return NULL;
    size_t size = (size_t)status.st_size;
    if (size < sizeof(vm_entry) || size > folder->max_bytes) return NULL;
    vm_entry *entry = vm_resize(folder->allocator, NULL, size);
    if (entry && read_all(descriptor, (char *)entry, size) && vm_entry_is_sound(entry, size) &&
        vm_entry_has_key(entry, key)) {
        if (status.st_mtime < time(NULL) - FRESH_SECONDS) (void)futimens(descriptor, NULL);
        return entry;
    }
    vm_free(folder->allocator, entry);
    return NULL;
}

vm_entry *vm_folder_read(const vm_folder *folder, const vm_key *key) {
    const char *problem;
    int place = open_folder(folder, &problem);
    if (place < 0) return NULL;
    int descriptor = openat(place, name_of(key->hash, ENTRY_SUFFIX).text, O_RDONLY | OPEN_FLAGS);
    close(place);
    if (descriptor < 0) return NULL;
    vm_entry *entry = read_entry(folder, descriptor, key);
    close(descriptor);
    return entry;
}

/* ---- Listing ---- */

static bool list_file(const vm_folder *folder, int place, const char *name, listing *all) {
    struct stat status;
    if (!is_named(name, ENTRY_SUFFIX) && !is_named(name, PARTIAL_SUFFIX)) return true;
    if (fstatat(place, name, &status, AT_SYMLINK_NOFOLLOW) || S_ISDIR(status.st_mode)) return true;
    file *files = vm_grow(folder->allocator, all->files, &all->capacity, all->count + 1, sizeof *files);
    if (!files) return false;
    all->files = files;
    files[all->count] = (file){.size = (uint64_t)status.st_size, .used = status.st_mtim};
    bc_copy_text(files[all->count++].name.text, sizeof files->name.text, name);
    return true;
}

static kvm_status refuse(const vm_folder *folder, const char *verb, const char *problem, kvm_error *error) {
    return bc_fail(error, KVM_ERROR_FILE, "cannot %s the cache in %s: %s", verb, folder->path,
                   problem ? problem : uv_strerror(uv_translate_sys_error(errno)));
}

/* The caller frees `all->files`, even if this fails. */
static kvm_status list(const vm_folder *folder, int place, listing *all, kvm_error *error) {
    *all = (listing){0};
    int own = openat(place, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *names = own < 0 ? NULL : fdopendir(own);
    if (!names) {
        kvm_status status = refuse(folder, "list", NULL, error);
        if (own >= 0) close(own);
        return status;
    }
    bool has_memory = true;
    for (const struct dirent *next; has_memory && (next = readdir(names));)
        has_memory = list_file(folder, place, next->d_name, all);
    closedir(names);
    return has_memory ? KVM_OK : bc_out_of_memory(error);
}

/* ---- Writing ---- */

static int compare_ages(const void *left, const void *right) {
    struct timespec a = ((const file *)left)->used, b = ((const file *)right)->used;
    return a.tv_sec != b.tv_sec ? (a.tv_sec < b.tv_sec ? -1 : 1)
                                : (a.tv_nsec > b.tv_nsec) - (a.tv_nsec < b.tv_nsec);
}

/* Returns the blocks that are left. */
static uint64_t evict(const vm_folder *folder, int place, listing *all) {
    uint64_t blocks = 0, cap = folder->max_bytes / BLOCK, goal = cap - cap / SLACK_PARTS;
    for (size_t i = 0; i < all->count; i++) blocks += blocks_of(all->files[i].size);
    if (!all->count || blocks <= goal) return blocks;
    qsort(all->files, all->count, sizeof *all->files, compare_ages);
    for (size_t i = 0; i < all->count && blocks > goal; i++)
        if (!unlinkat(place, all->files[i].name.text, 0) || errno == ENOENT)
            blocks -= blocks_of(all->files[i].size);
    return blocks;
}

static bool write_all(int descriptor, const char *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = write(descriptor, bytes + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (!count || errno != EINTR)
            return false;
    }
    return true;
}

/* Passing the process's limit would raise SIGXFSZ. */
static bool may_write(uint64_t file_size) {
    struct rlimit limit;
    return !getrlimit(RLIMIT_FSIZE, &limit) && file_size <= limit.rlim_cur;
}

/* False if the tally is new, or cannot be kept, or would pass the cap. */
static bool add_to_tally(const vm_folder *folder, int tally, uint64_t blocks) {
    static const char marks[256];
    struct stat status;
    if (tally < 0 || fstat(tally, &status) || !status.st_size) return false;
    uint64_t total = (uint64_t)status.st_size + blocks;
    if (total > folder->max_bytes / BLOCK || !may_write(total)) return false;
    for (size_t count; blocks; blocks -= count) {
        count = blocks < sizeof marks ? (size_t)blocks : sizeof marks;
        if (!write_all(tally, marks, count)) return false;
    }
    return true;
}

static void keep_within_cap(const vm_folder *folder, int place, uint64_t added_blocks) {
    int tally = openat(place, TALLY, O_WRONLY | O_APPEND | O_CREAT | OPEN_FLAGS, S_IRUSR | S_IWUSR);
    listing all = {0};
    if (!add_to_tally(folder, tally, added_blocks) && !list(folder, place, &all, NULL)) {
        uint64_t blocks = evict(folder, place, &all);
        if (tally < 0 || !may_write(blocks) || ftruncate(tally, (off_t)blocks))
            (void)unlinkat(place, TALLY, 0);
    }
    vm_free(folder->allocator, all.files);
    if (tally >= 0) close(tally);
}

static bool write_entry(int place, const vm_key *key, const vm_entry *entry) {
    uint64_t unique[] = {key->hash.low64, (uint64_t)getpid(), (uintptr_t)entry, uv_hrtime()};
    file_name partial = name_of(XXH3_128bits(unique, sizeof unique), PARTIAL_SUFFIX);
    int descriptor = openat(place, partial.text, O_WRONLY | O_CREAT | O_EXCL | OPEN_FLAGS, S_IRUSR | S_IWUSR);
    if (descriptor < 0) return false;
    bool written = write_all(descriptor, (const char *)entry, vm_entry_size(entry));
    if (!close(descriptor) && written &&
        !renameat(place, partial.text, place, name_of(key->hash, ENTRY_SUFFIX).text))
        return true;
    (void)unlinkat(place, partial.text, 0);
    return false;
}

void vm_folder_write(const vm_folder *folder, const vm_key *key, const vm_entry *entry) {
    size_t size = vm_entry_size(entry);
    if (size > folder->max_bytes / 2 || !may_write(size)) return;
    const char *problem = NULL;
    int place = open_folder(folder, &problem);
    if (place < 0 && !problem) {
        make_folders(folder->path);
        place = open_folder(folder, &problem);
    }
    if (place < 0) return;
    if (write_entry(place, key, entry)) keep_within_cap(folder, place, blocks_of(size));
    close(place);
}

/* ---- The folder as a whole ---- */

kvm_status vm_folder_describe(const vm_folder *folder, kvm_cache_info *info, kvm_error *error) {
    const char *problem = *folder->path ? NULL : "no folder is set";
    int place = open_folder(folder, &problem);
    if (place >= 0 && faccessat(place, ".", W_OK, AT_EACCESS)) problem = "it is read-only";
    if (problem) bc_copy_text(info->problem, sizeof info->problem, problem);
    if (place < 0) return KVM_OK;
    listing all;
    kvm_status status = list(folder, place, &all, error);
    for (size_t i = 0; i < all.count; i++) {
        info->entries += is_named(all.files[i].name.text, ENTRY_SUFFIX);
        info->bytes += all.files[i].size;
    }
    vm_free(folder->allocator, all.files);
    close(place);
    return status;
}

kvm_status vm_folder_clear(const vm_folder *folder, kvm_error *error) {
    const char *problem = NULL;
    int place = open_folder(folder, &problem);
    if (place < 0) return problem ? refuse(folder, "clear", problem, error) : KVM_OK;
    listing all;
    kvm_status status = list(folder, place, &all, error);
    for (size_t i = 0; i < all.count && !status; i++)
        if (unlinkat(place, all.files[i].name.text, 0) && errno != ENOENT)
            status = refuse(folder, "clear", NULL, error);
    (void)unlinkat(place, TALLY, 0);
    vm_free(folder->allocator, all.files);
    close(place);
    return status;
}
