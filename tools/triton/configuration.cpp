#include "tools/triton/configuration.h"

#include "tools/lib/driver/running/independence.h"
#include "tools/triton/types.h"

#include <kiln/sdk/binding.h>
#include <nlohmann/json.hpp>

namespace kiln::triton {
namespace {

/// Where none is stated. Triton refuses a request with more rows than its batch, so a plan's own limit comes first.
constexpr int64_t kDefaultBatch = 64;

using Json = nlohmann::json;

/// -1 where it varies in a profile, or from one to another.
Ints shapeOf(VEngine const& engine, size_t binding) {
    Span<int64_t> const first = engine.binding(binding, 0)->shape;
    Ints shape(first.begin(), first.end());
    for (size_t profile = 1; profile < engine.profileCount(); ++profile) {
        std::ranges::transform(shape, engine.binding(binding, profile)->shape, shape.begin(),
                               [](int64_t length, int64_t other) { return length == other ? length : -1; });
    }
    return shape;
}

void completeTensor(Json& tensor, VEngine const& engine, size_t binding, int64_t batch) {
    BindingInfo const& info = *engine.binding(binding, 0);
    std::string const type = typeNamesOf(info).inConfig;
    if (std::string const stated = tensor.value("data_type", type); stated != type && stated != "TYPE_INVALID") {
        fail("the configuration gives '", info.name, "' the type ", stated, ", but the model has ", type);
    }
    tensor["data_type"] = type;
    Ints shape = shapeOf(engine, binding);
    if (batch > 0) {
        if (shape.empty() || (shape[0] != -1 && (shape[0] != 1 || batch > 1))) {
            fail("max_batch_size is ", batch, ", but '", info.name, "' has the shape ", shape, " in the model");
        }
        shape.erase(shape.begin());
    } else if (shape.empty()) {
        shape = {1}; // Triton has no scalars.
    }
    if (tensor.value("dims", Json()).empty()) {
        // Nor can it state a tensor whose only axis is the batch.
        tensor["dims"] = shape.empty() ? Ints{1} : shape;
        if (shape.empty()) {
            tensor["reshape"] = {{"shape", Json::array()}};
        }
        return;
    }
    Ints const stated = tensor.contains("reshape") ? tensor["reshape"]["shape"] : tensor["dims"];
    auto const fits = [](int64_t one, int64_t other) { return one == other || one == -1 || other == -1; };
    if (!std::ranges::equal(stated, shape, fits)) {
        fail("the configuration gives '", info.name, "' the dims ", stated, ", but the model has ", shape);
    }
}

/// A list of outputs may leave some out on purpose.
void completeTensors(Json& tensors, VEngine const& engine, bool areInputs, int64_t batch) {
    bool const addsAll = areInputs || tensors.empty();
    for (size_t binding = 0; addsAll && binding < engine.bindingCount(); ++binding) {
        BindingInfo const& info = *engine.binding(binding, 0);
        auto const isListed = [&](Json const& tensor) { return tensor["name"] == info.name; };
        if (info.isInput == areInputs && std::none_of(tensors.begin(), tensors.end(), isListed)) {
            tensors.push_back({{"name", info.name}});
        }
    }
    for (Json& tensor : tensors) {
        std::string const name = tensor["name"];
        completeTensor(tensor, engine, BindingKey(name).findIn(engine, areInputs), batch);
    }
}

} // namespace

Configuration::Configuration(ModelHandle* model) : mModel(model) {
    HeldMessage const message(get<Message*>(TRITONBACKEND_ModelConfig, model, kConfigVersion));
    char const* letters = nullptr;
    auto const bytes = get<size_t>(TRITONSERVER_MessageSerializeToJson, message.get(), &letters);
    mFields = std::make_unique<Json>(Json::parse(letters, letters + bytes));
    if (mFields->contains("sequence_batching") ||
        mFields->value("/model_transaction_policy/decoupled"_json_pointer, false)) {
        fail("the back end has neither sequence batching nor decoupled responses");
    }
}

Configuration::~Configuration() = default;

Settings Configuration::settings() const {
    Json const parameters = mFields->value("parameters", Json::object());
    Settings settings;
    for (auto const& [key, value] : parameters.items()) {
        if (!key.starts_with("TRITON_")) {
            settings[key] = value.at("string_value");
        }
    }
    return settings;
}

std::string Configuration::fileName() const { return mFields->value("default_model_filename", ""); }

Device Configuration::firstDevice() const {
    std::string const kind = mFields->value("/instance_group/0/kind"_json_pointer, "");
    return {kind == "KIND_GPU"   ? InstanceKind::kGpu
            : kind == "KIND_CPU" ? InstanceKind::kCpu
                                 : InstanceKind::kModel,
            mFields->value("/instance_group/0/gpus/0"_json_pointer, 0)};
}

bool Configuration::hasBatchAxis() const { return mFields->value("max_batch_size", 0) > 0; }

int64_t Configuration::rowsToShare() const {
    // Where tensors are listed, a max_batch_size of 0 says that their dims are all their axes.
    bool const listsTensors = !mFields->value("input", Json()).empty() || !mFields->value("output", Json()).empty();
    return hasBatchAxis() ? mFields->value("max_batch_size", 0) : listsTensors ? 1 : kDefaultBatch;
}

void Configuration::complete(VEngine const& engine, int64_t sharedRows) {
    Json fields = *mFields;
    if (!hasBatchAxis() && sharedRows > 1) {
        int64_t const limit = driver::mostRows(engine);
        fields["max_batch_size"] = limit < INT32_MAX ? limit : kDefaultBatch;
    }
    int64_t const batch = fields.value("max_batch_size", 0);
    if (batch > 1 && sharedRows > 1 && !fields.contains("dynamic_batching")) {
        fields["dynamic_batching"] = Json::object();
    }
    completeTensors(fields["input"], engine, true, batch);
    completeTensors(fields["output"], engine, false, batch);
    if (get<bool>(TRITONBACKEND_ModelAutoCompleteConfig, mModel)) {
        std::string const letters = fields.dump();
        Message* message = nullptr;
        check(TRITONSERVER_MessageNewFromSerializedJson(&message, letters.data(), letters.size()));
        check(TRITONBACKEND_ModelSetConfig(mModel, kConfigVersion, HeldMessage(message).get()));
        *mFields = std::move(fields);
    }
}

} // namespace kiln::triton
