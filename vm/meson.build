vm_sources = files(
  'buffer/buffer.c',
  'buffer/replica.c',
  'buffer/scratch.c',
  'buffer/sharing.c',
  'buffer/transfer.c',
  'cache/cache.c',
  'cache/entry.c',
  'cache/folder.c',
  'cache/identity.c',
  'device/device.c',
  'device/driver.c',
  'device/emit.c',
  'device/kernel.c',
  'host/arrays.c',
  'host/call.c',
  'host/effects.c',
  'host/interpret.c',
  'host/nans.c',
  'host/program.c',
  'host/remote.c',
  'host/trace.c',
  'launch.c',
  'module/derived.c',
  'module/load.c',
  'module/reader.c',
  'module/reflect.c',
  'module/write.c',
  'names.c',
  'output/lines.c',
  'output/text.c',
  'output/timeline.c',
  'sched/batch.c',
  'sched/claims.c',
  'sched/event.c',
  'sched/failure.c',
  'sched/lifecycle.c',
  'sched/pool.c',
  'sched/progress.c',
  'sched/queue.c',
  'sched/steps.c',
  'sched/task.c',
  'sched/wait.c',
  'sched/workers.c',
  'stages.c',
  'support/memory.c',
  'support/process.c',
  'support/quota.c',
  'tape/activity.c',
  'tape/backward.c',
  'tape/byte_sets.c',
  'tape/checkpoints.c',
  'tape/clearing.c',
  'tape/derivatives.c',
  'tape/gradient.c',
  'tape/notes.c',
  'tape/record.c',
  'tape/replay.c',
  'tape/spares.c',
  'tape/tape.c',
  'tape/work.c',
  'values.c',
  'vm.c',
)
vm_dependencies = [libm, libuv, threads, xxhash]
vm_args = ['-DVM_VERSION="@0@"'.format(meson.project_version())]
executor_libs = [exec_cpu_lib]
if has_cuda
  vm_dependencies += dl
  vm_args += '-DVM_HAS_CUDA'
  executor_libs += exec_cuda_lib
endif
if has_vulkan
  vm_args += '-DVM_HAS_VULKAN'
  executor_libs += exec_vulkan_lib
endif
if has_cuda or has_vulkan
  executor_libs += gpu_runtime_lib
endif

vm_lib = static_library(
  'vm',
  vm_sources,
  c_args: vm_args,
  dependencies: vm_dependencies,
  kwargs: part_options,
)
kvmrt_parts = [vm_lib] + executor_libs + [assembler_lib, bytecode_lib]

kvmrt_lib = shared_library(
  'kvmrt',
  objects: vm_lib.extract_all_objects(recursive: false),
  link_with: executor_libs + [assembler_lib, bytecode_lib],
  dependencies: vm_dependencies,
  version: meson.project_version(),
  soversion: 0,
  install: not is_wheel,
)
kvmrt = declare_dependency(link_with: kvmrt_lib, include_directories: public_includes)

# The static library is one object in which all but the API is local, so that no name clashes with its user's.
kvmrt_linked = custom_target(
  'kvmrt-linked',
  input: kvmrt_parts,
  output: 'kvmrt-linked.o',
  command: [
    cc.cmd_array(), '-r', '-nostdlib', '-o', '@OUTPUT@',
    '-Wl,--whole-archive', '@INPUT0@', '-Wl,--no-whole-archive',
    '-Wl,--start-group', '@INPUT@', '-Wl,--end-group',
  ],
)
objcopy = find_program(run_command(cc.cmd_array(), '-print-prog-name=objcopy', check: true).stdout().strip())
kvmrt_object = custom_target(
  'kvmrt-object',
  input: kvmrt_linked,
  output: 'kvmrt.o',
  command: [objcopy, '--wildcard', '--keep-global-symbol=kvm_*', '@INPUT@', '@OUTPUT@'],
)
kvmrt_static_lib = static_library('kvmrt', kvmrt_object, install: not is_wheel)
kvmrt_static = declare_dependency(
  link_with: kvmrt_static_lib,
  include_directories: public_includes,
  dependencies: vm_dependencies,
)

if is_wheel
  subdir_done()
endif

public_headers += files('include/kvmrt/executor.h', 'include/kvmrt/kvm.h', 'include/kvmrt/reader.h', 'include/kvmrt/tape.h')
install_headers(public_headers, subdir: 'kvmrt')

import('pkgconfig').generate(
  name: 'kvmrt',
  description: 'A virtual machine for compute kernels',
  libraries: ['-L${libdir}', '-lkvmrt'],
  libraries_private: [libm, threads],
  requires_private: [libuv, xxhash],
)
