/* The limits of control groups, read from trees like those that Docker, Kubernetes and systemd make. */
#include "vm/support/quota.h"

#include <check.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define GROUPS "sys/fs/cgroup/"
#define NONE UINT64_MAX

static const struct {
    uint64_t cores, memory;
    const char *groups, *files[4][2];
} trees[] = {
    {NONE, NONE, "", {{0}}},
    {NONE, NONE, "0::/\n", {{GROUPS "cpu.max", "max 100000\n"}, {GROUPS "memory.max", "max\n"}}},
    {2, 4096, "0::/\n", {{GROUPS "cpu.max", "150000 100000\n"}, {GROUPS "memory.max", "4096\n"}}},
    {1, NONE, "0::/\n", {{GROUPS "cpu.max", "1000 100000\n"}}},
    {3,
     1024,
     "0::/pods/a:b\n",
     {{GROUPS "pods/cpu.max", "300000 100000\n"},
      {GROUPS "pods/a:b/cpu.max", "800000 100000\n"},
      {GROUPS "pods/memory.max", "2048\n"},
      {GROUPS "pods/a:b/memory.max", "1024\n"}}},
    {4,
     8192,
     "5:cpuset:/docker/x\n4:cpu,cpuacct:/docker/x\n3:memory:/docker/x\n0::/\n",
     {{GROUPS "cpu,cpuacct/cpu.cfs_quota_us", "200000\n"},
      {GROUPS "cpu,cpuacct/cpu.cfs_period_us", "50000\n"},
      {GROUPS "memory/memory.limit_in_bytes", "8192\n"}}},
    {NONE,
     NONE,
     "1:cpu:/\n",
     {{GROUPS "cpu/cpu.cfs_quota_us", "-1\n"}, {GROUPS "cpu/cpu.cfs_period_us", "100\n"}}},
    {NONE, NONE, "junk\n0::/", {{GROUPS "cpu.max", "5 0\n"}}},
};

static void put(const char *root, const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0700);
    }
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *place) {
    (void)info, (void)kind, (void)place;
    return remove(path);
}

START_TEST(the_least_limit_of_the_group_and_its_parents_holds)
{
    char root[] = "quota-XXXXXX";
    ck_assert(mkdtemp(root));
    put(root, "proc/self/cgroup", trees[_i].groups);
    for (size_t k = 0; k < 4 && trees[_i].files[k][0]; k++)
        put(root, trees[_i].files[k][0], trees[_i].files[k][1]);
    uint64_t cores = vm_quota_cores(root), memory = vm_quota_memory(root);
    nftw(root, remove_entry, 8, FTW_DEPTH);
    ck_assert_uint_eq(cores, trees[_i].cores);
    ck_assert_uint_eq(memory, trees[_i].memory);
}
END_TEST

int main(void) {
    Suite *suite = suite_create("quota");
    TCase *all = tcase_create("all");
    tcase_add_loop_test(all, the_least_limit_of_the_group_and_its_parents_holds, 0,
                        sizeof trees / sizeof *trees);
    suite_add_tcase(suite, all);
    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed != 0;
}
