/* What the process's control groups allow it, as in a container. libuv 1.44 reads no CPU quota, and only
 * version 1's memory limit. */
#ifndef VM_SUPPORT_QUOTA_H
#define VM_SUPPORT_QUOTA_H

#include <stdint.h>

/* Each gives UINT64_MAX if there is no limit. `root` goes before /proc and /sys: "" but in tests. */

/* CPU time, in cores, rounded up. */
uint64_t vm_quota_cores(const char *root);
uint64_t vm_quota_memory(const char *root);

#endif
