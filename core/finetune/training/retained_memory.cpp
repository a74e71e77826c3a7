#include "core/finetune/training/retained_memory.h"

#include <c10/util/ScopeExit.h>

#include <map>
#include <span>

namespace stepscope::finetune {
namespace {

struct SeenStorage {
    c10::weak_intrusive_ptr<c10::StorageImpl> storage; ///< It also keeps the address from being used again.
    bool isNew;
};

// LibTorch takes plain functions as callbacks.
thread_local std::map<const c10::StorageImpl*, SeenStorage> seenStorages;

void noteStorages(std::span<const c10::IValue> values, bool areOutputs) {
    for (const c10::IValue& value : values) {
        if (value.isTensor() && value.toTensor().defined() && value.toTensor().has_storage()) {
            const c10::Storage& storage = value.toTensor().storage();
            seenStorages.emplace(storage.unsafeGetStorageImpl(),
                                 SeenStorage{storage.getWeakStorageImpl(), areOutputs});
        }
    }
}

std::unique_ptr<at::ObserverContext> noteInputs(const at::RecordFunction& call) {
    noteStorages({call.inputs().begin(), call.inputs().end()}, false);
    return nullptr;
}

void noteOutputs(const at::RecordFunction& call, at::ObserverContext* /*context*/) {
    noteStorages(call.outputs(), true);
}

} // namespace

std::int64_t retainedBytes(const std::function<Tensor()>& work) {
    const at::CallbackHandle callback = at::addThreadLocalCallback(
        at::RecordFunctionCallback(noteInputs, noteOutputs).needsInputs(true).needsOutputs(true));
    const auto remove = c10::make_scope_exit([callback] {
        at::removeCallback(callback);
        seenStorages.clear();
    });
    const Tensor result = work();
    seenStorages.erase(result.storage().unsafeGetStorageImpl());
    std::int64_t bytes = 0;
    for (const auto& [address, seen] : seenStorages) {
        if (const auto alive = seen.storage.lock(); alive && seen.isNew) {
            bytes += static_cast<std::int64_t>(alive->nbytes());
        }
    }
    return bytes;
}

} // namespace stepscope::finetune
