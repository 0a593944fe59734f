#include "core/graph/node.h"

#include <algorithm>

namespace kiln::core {

std::string labelOf(NodeInfo const& node) { return text("node '", node.name, "' (", node.op, ")"); }

std::string lastingKeyOf(NodeInfo const& node) { return text(node.op, " ", implOf(&node).stem); }

Shape attributeDims(NodeInfo const& node) {
    Shape dims;
    for (Attribute const& attribute : node.attributes) {
        if (attribute.kind == AttributeKind::kDims) {
            std::ranges::copy(itemsOf<Dim>(attribute, attribute.kind), std::back_inserter(dims));
        }
    }
    return dims;
}

void ValueImpl::rename(std::string newName) {
    ownName = std::move(newName);
    name = ownName.c_str();
}

void ValueImpl::setElements(Shape newElements) {
    if (isFloat(type) || volume(shape) != static_cast<int64_t>(newElements.size())) {
        fail(newElements.size(), " elements do not fit a ", type, " tensor of shape ", shape);
    }
    ownElements = std::move(newElements);
    if (data == nullptr && isStatic(ownElements)) {
        std::shared_ptr<char> const bytes = allocateBlob(constantBytes());
        for (size_t index = 0; index < ownElements.size(); ++index) {
            storeElement(bytes.get(), type, static_cast<int64_t>(index), ownElements[index].value);
        }
        blob = bytes;
        data = blob.get();
    }
    elements = ownElements;
    hasElements = true;
}

void ValueImpl::dropElements() {
    elements = {};
    hasElements = false;
}

void NodeImpl::joinUsers(uint32_t port) {
    ValueImpl& value = implOf(inputs[port]);
    userPositions[port] = static_cast<uint32_t>(value.ownUsers.size());
    value.ownUsers.push_back(this);
    value.userPorts.push_back(port);
    value.users = value.ownUsers;
}

void NodeImpl::leaveUsers(uint32_t port) {
    ValueImpl& value = implOf(inputs[port]);
    uint32_t const position = userPositions[port];
    value.ownUsers[position] = value.ownUsers.back();
    value.userPorts[position] = value.userPorts.back();
    implOf(value.ownUsers[position]).userPositions[value.userPorts[position]] = position;
    value.ownUsers.pop_back();
    value.userPorts.pop_back();
    value.users = value.ownUsers;
}

} // namespace kiln::core
