#pragma once

#include "core/finetune/aten.h"

#include <functional>

namespace stepscope::finetune {

/// Runs a forward and backward pass, with or without gradient checkpointing. With it, the graph is cut at
/// each layer, and backward() walks the pieces in reverse, computing each again first.
class Tape {
public:
    using Layer = std::function<Tensor(const Tensor&)>;
    /// Runs a function under the precision settings of the forward pass.
    using Replay = std::function<Tensor(const std::function<Tensor()>&)>;

    explicit Tape(bool checkpointing) : checkpointing_(checkpointing) {}

    /// `layer` must hold copies of the tensors that it uses, and those with gradients must come from share().
    Tensor run(const Layer& layer, const Tensor& input, bool frozen);
    /// For a result that several layers use.
    Tensor share(const Tensor& value);
    void backward(const Tensor& loss, const Replay& replay);

private:
    struct Piece {
        Layer layer; ///< Empty for a shared result.
        Tensor input;
        Tensor output;
        Tensor randomState;
    };

    bool checkpointing_;
    std::vector<Piece> pieces_;
};

} // namespace stepscope::finetune
