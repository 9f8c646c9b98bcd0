install_man('man/kasm.1', 'man/kvm.1')

manual_folder = get_option('datadir') / 'doc/kvmrt'
install_data('../LICENSE', install_dir: manual_folder)
install_subdir(
  meson.current_source_dir(),
  install_dir: manual_folder,
  strip_directory: true,
  exclude_files: 'meson.build',
  exclude_directories: 'man',
)
