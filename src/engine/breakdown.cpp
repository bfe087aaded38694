// Gives Rust llama.cpp's account of its memory, which is offered only as a C++ map.
// The two declarations must match src/llama-ext.h of the linked llama.cpp.

#include <cstddef>
#include <map>

struct llama_context;
struct ggml_backend_buffer_type;
struct llama_memory_breakdown_data {
    size_t model, context, compute;
};
std::map<ggml_backend_buffer_type *, llama_memory_breakdown_data> llama_get_memory_breakdown(const llama_context *);

extern "C" void dyno_memory_breakdown(const llama_context *context, void *state,
                                      void (*visit)(void *, ggml_backend_buffer_type *, size_t, size_t, size_t)) {
    for (const auto &[type, bytes] : llama_get_memory_breakdown(context)) {
        visit(state, type, bytes.model, bytes.context, bytes.compute);
    }
}
