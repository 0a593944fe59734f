# Under libFuzzer with -Dfuzz=true, as tools/fuzz builds them. Otherwise they replay files, for test_replay.py.
is_fuzzing = get_option('fuzz')
fuzz_dependencies = [kiln_dep, parsers_dep, xxhash_dep, dependency('protobuf'), dependency('libzip')]
fuzz_kwargs = {'include_directories': source_root, 'override_options': ['optimization=' + (is_fuzzing ? '1' : '0')]}

fuzz_main = static_library(
  'fuzz_main',
  'target.cpp',
  is_fuzzing ? 'libfuzzer.cpp' : 'replay.cpp',
  # The checks themselves must not guide the fuzzer.
  cpp_args: is_fuzzing ? ['-fno-sanitize=fuzzer-no-link'] : [],
  dependencies: [sdk_dep, xxhash_dep],
  kwargs: fuzz_kwargs,
)
# Compiled in every build, so that they cannot rot.
mutated = {}
foreach name : ['wire', 'word']
  mutator = static_library(name, name + '_mutator.cpp', dependencies: dependency('protobuf'), kwargs: fuzz_kwargs)
  mutated += {name: {'link_whole': is_fuzzing ? [mutator] : []}}
endforeach

# Each with the private code that it tests.
fuzz_targets = {
  'caches': {
    'sources': files('../../backends/cuda/kernel_cache.cpp'),
    'dependencies': [calibration_cache_dep],
  },
  'caffe': mutated['wire'],
  'npy': {'objects': [driver.extract_objects('tensor_files/conversion.cpp', 'tensor_files/npy.cpp')]},
  'npz': {'objects': [driver.extract_objects('tensor_files/conversion.cpp', 'tensor_files/npy.cpp', 'tensor_files/npz.cpp')]},
  'onnx': mutated['wire'],
  'plan': mutated['word'],
  'safetensors': {
    'objects': [
      parsers_library.extract_objects(
        'checkpoint/json.cpp',
        'checkpoint/safetensors.cpp',
        'common/files.cpp',
        'common/model.cpp',
      ),
    ],
  },
  'uff': mutated['wire'],
}
fuzz_programs = []
foreach name, parts : fuzz_targets
  fuzz_programs += executable(
    name,
    'targets' / name + '.cpp',
    parts.get('sources', []),
    objects: parts.get('objects', []) + (is_fuzzing ? [] : [driver.extract_objects('files.cpp')]),
    link_whole: parts.get('link_whole', []) + [fuzz_main],
    link_args: is_fuzzing ? ['-fsanitize=fuzzer'] : [],
    dependencies: fuzz_dependencies + parts.get('dependencies', []),
    kwargs: fuzz_kwargs,
  )
endforeach
alias_target('fuzz', fuzz_programs, layer_plugins, cpu_plugin)
