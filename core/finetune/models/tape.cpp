#include "core/finetune/models/tape.h"

namespace stepscope::finetune {
namespace {

/// Returns the state before. An undefined state changes nothing.
Tensor exchangeRandomState(at::Device device, const Tensor& state) {
    at::Generator generator = at::globalContext().defaultGenerator(device);
    const std::lock_guard lock(generator.mutex());
    Tensor before = generator.get_state();
    if (state.defined()) {
        generator.set_state(state);
    }
    return before;
}

} // namespace

Tensor Tape::run(const Layer& layer, const Tensor& input, bool frozen) {
    if (!checkpointing_ || (frozen && !input.requires_grad())) {
        return layer(input);
    }
    Piece piece{.layer = layer, .input = input, .randomState = exchangeRandomState(input.device(), {})};
    {
        const at::NoGradGuard noGradients;
        piece.output = layer(input);
    }
    piece.output.requires_grad_();
    return pieces_.emplace_back(std::move(piece)).output;
}

Tensor Tape::share(const Tensor& value) {
    if (!checkpointing_ || !value.requires_grad()) {
        return value;
    }
    return pieces_.emplace_back(Piece{.input = value, .output = value.detach().requires_grad_()}).output;
}

void Tape::backward(const Tensor& loss, const Replay& replay) {
    loss.backward();
    for (; !pieces_.empty(); pieces_.pop_back()) {
        const Piece& piece = pieces_.back();
        Tensor output = piece.input;
        if (piece.layer) {
            // The same random numbers give the same dropout masks as the first time.
            const Tensor current = exchangeRandomState(piece.input.device(), piece.randomState);
            output = replay([&] { return piece.layer(piece.input); });
            exchangeRandomState(piece.input.device(), current);
        }
        output.backward(piece.output.grad());
    }
}

} // namespace stepscope::finetune
