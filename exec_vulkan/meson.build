# Only headers are needed: the loader is opened at run time.
has_vulkan = get_option('vulkan').require(
  cc.has_header_symbol('vulkan/vulkan_core.h', 'VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME')
  and cc.has_header_symbol('spirv/unified1/spirv.h', 'SpvExecutionModeSubgroupUniformControlFlowKHR'),
  error_message: 'the Vulkan executor needs the headers of Vulkan 1.3.208 or later, and those of SPIR-V',
).allowed()
if not has_vulkan
  subdir_done()
endif

exec_vulkan_lib = static_library(
  'exec_vulkan',
  'device.c',
  'driver/adapter.c',
  'driver/connection.c',
  'driver/loader.c',
  'driver/memory.c',
  'driver/spans.c',
  'driver/stream.c',
  'driver/transfer.c',
  'execute.c',
  'kernel.c',
  'probe.c',
  'spirv/arithmetic.c',
  'spirv/barriers.c',
  'spirv/compile.c',
  'spirv/flow.c',
  'spirv/hoisting.c',
  'spirv/memory.c',
  'spirv/module.c',
  'spirv/values.c',
  'spirv/writer.c',
  'vulkan.c',
  dependencies: [bytecode, gpu_runtime, libuv],
  kwargs: part_options,
)
exec_vulkan = declare_dependency(link_with: exec_vulkan_lib, dependencies: [bytecode, libuv])
