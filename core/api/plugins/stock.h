// The plugins of initLibNvInferPlugins. Each is a recipe of built-in ops, so it runs on every device, fuses
// with its neighbours and leaves no plugin in the plan.
#pragma once

#include "core/api/common/reporter.h"
#include "core/lowering/stock_recipes.h"

namespace kiln::api {

using lowering::StockRecipe;

class StockPlugin final : public IPluginV2 {
public:
    /// A list of numbers for each of the recipe's fields.
    StockPlugin(StockRecipe const& recipe, std::vector<Reals> fields, std::string space)
        : mSettings{recipe, std::move(fields)}, mSpace(std::move(space)) {}

    /// Null for a plugin of the program.
    static StockPlugin const* from(IPluginV2 const& plugin);

    Values addTo(Graph const& graph, Values const& inputs) const { return mSettings.addTo(graph, inputs); }

    char const* getPluginType() const noexcept override { return mSettings.recipe.name; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    int32_t getNbOutputs() const noexcept override { return mSettings.recipe.outputs; }
    size_t getSerializationSize() const noexcept override { return serialized().size() * sizeof(double); }
    void serialize(void* buffer) const noexcept override {
        std::memcpy(buffer, serialized().data(), getSerializationSize());
    }
    void destroy() noexcept override { delete this; }
    IPluginV2* clone() const noexcept override { return new StockPlugin(*this); }
    void setPluginNamespace(char const* space) noexcept override { mSpace = space != nullptr ? space : ""; }
    char const* getPluginNamespace() const noexcept override { return mSpace.c_str(); }

    // It has no kernel of its own, so a program cannot run it outside a network.
    Dims getOutputDimensions(int32_t, Dims const*, int32_t) noexcept override { return refuse(), kNoDims; }
    bool supportsFormat(DataType, PluginFormat) const noexcept override { return refuse(), false; }
    void configureWithFormat(Dims const*, int32_t, Dims const*, int32_t, DataType, PluginFormat,
                             int32_t) noexcept override {
        refuse();
    }
    int32_t initialize() noexcept override { return refuse(), 1; }
    void terminate() noexcept override { refuse(); }
    size_t getWorkspaceSize(int32_t) const noexcept override { return refuse(), 0; }
    int32_t enqueue(int32_t, void const* const*, void* const*, void*, cudaStream_t) noexcept override {
        return refuse(), 1;
    }

private:
    /// Each field's count, then its numbers.
    Reals serialized() const;
    static void refuse(char const* method = __builtin_FUNCTION());

    lowering::StockSettings mSettings;
    std::string mSpace;
};

} // namespace kiln::api
