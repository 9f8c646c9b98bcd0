translator_files = [
  '__init__.py',
  '_annotations.py',
  '_assignments.py',
  '_calls.py',
  '_captures.py',
  '_constants.py',
  '_expressions.py',
  '_functions.py',
  '_library.py',
  '_listing.py',
  '_loops.py',
  '_scope.py',
  '_sequences.py',
  '_statements.py',
  '_text.py',
  '_values.py',
]
foreach name : translator_files
  install_data(name, install_dir: package_folder / '_translator', install_tag: 'python-runtime')
  python_package += import('fs').copyfile(name)
endforeach
