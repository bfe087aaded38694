// Gives Rust llama.cpp's methods of speculative decoding, which are offered only in C++.
// No exception may cross into Rust: each call that could throw says whether it worked.

#include <algorithm>
#include <cstdio>
#include <exception>
#include <memory>

#include "speculative.h"

struct dyno_drafter {
    common_params_speculative params;
    common_speculative_ptr methods;
    common_batch batch;
    // For each slot, what it holds and what was drafted to follow.
    std::vector<llama_tokens> histories;
    std::vector<llama_tokens> drafts;
};

// A `length` of 0 leaves llama.cpp's own. llama-server has a flag of its own for each n-gram method's.
static common_params_speculative params_for(const char *type, int32_t length) {
    common_params_speculative params;
    params.types = {common_speculative_type_from_name(type)};
    if (length > 0) {
        params.draft.n_max = length;
        params.ngram_simple.size_m = length;
        params.ngram_map_k.size_m = length;
        params.ngram_map_k4v.size_m = length;
        params.ngram_mod.n_max = length;
        params.ngram_mod.n_min = std::min(params.ngram_mod.n_min, length);
    }
    return params;
}

template <typename Work> static bool works(Work work) {
    try {
        return work();
    } catch (const std::exception &error) {
        fprintf(stderr, "%s\n", error.what());
        return false;
    }
}

extern "C" int32_t dyno_longest_draft(const char *type, int32_t length) {
    const auto params = params_for(type, length);
    return common_speculative_n_max(&params);
}

extern "C" uint32_t dyno_draft_snapshots(const char *type, int32_t length) {
    return params_for(type, length).need_n_rs_seq();
}

extern "C" bool dyno_can_draft_for(const llama_model *draft, const llama_model *target) {
    return works([&] { return common_speculative_are_compatible(target, draft); });
}

extern "C" dyno_drafter *dyno_drafter_new(const char *type, int32_t length, llama_context *target,
                                          llama_context *draft, uint32_t slots, char *reason, size_t room) {
    try {
        auto drafter = std::make_unique<dyno_drafter>();
        drafter->params = params_for(type, length);
        drafter->params.draft.ctx_tgt = target;
        drafter->params.draft.ctx_dft = draft;
        drafter->methods.reset(common_speculative_init(drafter->params, slots));
        drafter->histories.resize(slots);
        drafter->drafts.resize(slots);
        return drafter->methods ? drafter.release() : nullptr;
    } catch (const std::exception &error) {
        snprintf(reason, room, "%s", error.what());
        return nullptr;
    }
}

extern "C" void dyno_drafter_free(dyno_drafter *drafter) {
    delete drafter;
}

// The next four tell it of the target's work: a batch token by token, the start of a reply, and what it accepted.
extern "C" void dyno_drafter_add(dyno_drafter *drafter, llama_token token, llama_pos position, llama_seq_id slot,
                                 bool has_logits) {
    drafter->batch.add(token, position, slot, has_logits);
}

extern "C" bool dyno_drafter_follow(dyno_drafter *drafter) {
    const bool followed = works([&] { return common_speculative_process(drafter->methods.get(), drafter->batch); });
    drafter->batch.tokens.clear();
    return followed;
}

extern "C" bool dyno_drafter_begin(dyno_drafter *drafter, llama_seq_id slot, const llama_token *prompt, size_t length) {
    return works([&] {
        drafter->histories[slot].assign(prompt, prompt + length);
        common_speculative_begin(drafter->methods.get(), slot, drafter->histories[slot]);
        return true;
    });
}

extern "C" bool dyno_drafter_accept(dyno_drafter *drafter, llama_seq_id slot, uint16_t accepted) {
    return works([&] {
        common_speculative_accept(drafter->methods.get(), slot, accepted);
        return true;
    });
}

// Has the next call of dyno_drafter_draft go on from `history` and then `last`. A slot's history only grows.
extern "C" void dyno_drafter_ask(dyno_drafter *drafter, llama_seq_id slot, const llama_token *history, size_t length,
                                 llama_token last, int32_t most) {
    auto &known = drafter->histories[slot];
    known.insert(known.end(), history + std::min(known.size(), length), history + length);
    drafter->drafts[slot].clear();

    auto &asked = common_speculative_get_draft_params(drafter->methods.get(), slot);
    asked.drafting = true;
    asked.n_max = most;
    asked.pos0 = length;
    asked.id_last = last;
    asked.prompt = &known;
    asked.result = &drafter->drafts[slot];
}

extern "C" bool dyno_drafter_draft(dyno_drafter *drafter) {
    return works([&] {
        common_speculative_draft(drafter->methods.get());
        return true;
    });
}

extern "C" size_t dyno_drafter_take(const dyno_drafter *drafter, llama_seq_id slot, llama_token *tokens, size_t room) {
    const auto &draft = drafter->drafts[slot];
    const size_t length = std::min(draft.size(), room);
    std::copy_n(draft.begin(), length, tokens);
    return length;
}
