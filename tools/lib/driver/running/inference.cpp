#include "tools/lib/driver/running/inference.h"

#include "tools/lib/driver/tensor_files/inputs.h"

namespace kiln::driver {

void copyInputs(Runner& runner, Arrays const& inputs) {
    InputSpecs const specs = inputsOf(runner.engine());
    requireInputs(specs, inputs);
    for (InputSpec const& spec : specs) {
        runner.copyInput(spec.name, forInput(spec.name, inputs.at(spec.name), spec.type));
    }
}

Arrays infer(VEngine const& engine, Arrays const& inputs) {
    Runner runner(engine);
    copyInputs(runner, inputs);
    runner.enqueue();
    return runner.outputs();
}

} // namespace kiln::driver
