#include "backends/cuda/recurrent_node.h"

#include <kiln/ops/recurrent.h>

namespace kiln::cuda {

void addRecurrentLayer(Generator& generator) {
    Task const& task = generator.task();
    auto const layer = task.as<ops::Recurrent>();
    bool const hasLengths = task.inputs.size() > layer.lengthsInput();
    generator.constant("kGates", static_cast<int>(layer.gates()));
    generator.constant("kIsRelu", layer.cell == ops::RecurrentCell::kRelu);
    generator.constant("kIsBackward", layer.backward);
    generator.constant("kHasLengths", hasLengths);
    generator.constant("kUnits", toInt(task.input(1).dim(0)));
    generator.type("Weight", task.inputs[1].type);
    generator.size("steps", task.input().dim(0));
    generator.size("batch", task.input().dim(1));
    generator.tensor("projected", inputOf(task, 0));
    generator.tensor("weights", inputOf(task, 1));
    generator.tensor("bias", inputOf(task, 2));
    // What a layer lacks gets a stand-in, which has no effect.
    generator.tensor("firstHidden", inputOf(task, ops::Recurrent::firstState()));
    generator.tensor("firstMemory", inputOf(task, layer.lengthsInput() - 1));
    generator.tensor("lengths", inputOf(task, hasLengths ? layer.lengthsInput() : 2));
    generator.tensor("sequence", outputOf(task, 0));
    generator.tensor("lastHidden", outputOf(task, 1));
    generator.tensor("lastMemory", outputOf(task, layer.states()));
}

} // namespace kiln::cuda
