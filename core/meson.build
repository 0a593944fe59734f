install_subdir('include/kiln', install_dir: get_option('includedir'))
