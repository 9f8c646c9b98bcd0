# The manual shows every part, so it is followed only in a build that has them.
if meson.is_cross_build() or not has_python or not has_cuda or glsl_modules.length() == 0
  subdir_done()
endif

test(
  'manual',
  python,
  args: ['-B', files('test_manual.py')],
  env: {'KVM_BUILD_ROOT': meson.project_build_root(), 'KVM_CC': ' '.join(cc.cmd_array() + sanitizers)},
  depends: [kvmrt_lib, kvmrt_static_lib, kasm_program, kvm_program, python_package],
  suite: 'manual',
  timeout: 600,
)
