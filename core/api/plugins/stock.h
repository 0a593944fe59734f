// The plugins of initLibNvInferPlugins. Each is a recipe of built-in ops, so it runs on every device, fuses
// with its neighbours and leaves no plugin in the plan.
#pragma once

#include "core/api/common/reporter.h"

#include <kiln/sdk/graph.h>

namespace kiln::api {

class StockPlugin;

struct StockField {
    char const* name;
    PluginFieldType type;
    /// Empty for one that must be given.
    Reals initial;
};

struct StockRecipe {
    char const* name;
    int32_t outputs;
    Values (*add)(StockPlugin const& plugin, Graph const& graph, Values const& inputs);
    std::vector<StockField> fields;
};

std::vector<StockRecipe> const& stockRecipes();

class StockPlugin final : public IPluginV2 {
public:
    /// A list of numbers for each of the recipe's fields.
    StockPlugin(StockRecipe const& recipe, std::vector<Reals> fields, std::string space)
        : mRecipe(recipe), mFields(std::move(fields)), mSpace(std::move(space)) {}

    /// Null for a plugin of the program.
    static StockPlugin const* from(IPluginV2 const& plugin);

    Values addTo(Graph const& graph, Values const& inputs) const;
    Reals const& reals(std::string_view field) const;
    double real(std::string_view field) const { return reals(field).at(0); }
    int64_t integer(std::string_view field) const { return static_cast<int64_t>(real(field)); }

    char const* getPluginType() const noexcept override { return mRecipe.name; }
    char const* getPluginVersion() const noexcept override { return "1"; }
    int32_t getNbOutputs() const noexcept override { return mRecipe.outputs; }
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

    StockRecipe const& mRecipe;
    std::vector<Reals> mFields;
    std::string mSpace;
};

} // namespace kiln::api
