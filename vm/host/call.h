/* Calling a host function. */
#ifndef VM_HOST_CALL_H
#define VM_HOST_CALL_H

#include "vm/sched/task.h"

/* Finds a thread for a call whose turn has come. False if there is none and none will start. Locked. */
bool vm_call_offer(vm_task *task);
void vm_call_withdraw(vm_task *task);

#endif
