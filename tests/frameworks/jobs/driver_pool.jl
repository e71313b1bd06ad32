# Makes the driver's calls as CUDA.jl does: a pool of its own that keeps everything, calls during which other threads
# may collect, and a collection after each refusal.
# usage: julia driver_pool.jl garbage|needed|fails [LIMIT]

const KIND, LIMIT = ARGS[1], parse(UInt, get(ARGS, 2, "0"))
const BYTES, OUT_OF_MEMORY, RELEASE_THRESHOLD = 8 << 20, 2, 4
const POOL = Ref(C_NULL)

function take(buffer)
    state = @ccall jl_gc_safe_enter()::Int8
    status = @ccall "libcuda.so.1".cuMemAllocFromPoolAsync(buffer::Ptr{UInt}, BYTES::Csize_t, POOL[]::Ptr{Cvoid}, C_NULL::Ptr{Cvoid})::Cint
    @ccall jl_gc_safe_leave(state::Int8)::Cvoid
    status
end

give_back(array) = @ccall "libcuda.so.1".cuMemFreeAsync(array[]::UInt, C_NULL::Ptr{Cvoid})::Cint

function device_array()
    array = Ref(UInt(0))
    if take(array) == OUT_OF_MEMORY
        GC.gc(true)
        take(array) == OUT_OF_MEMORY && throw(OutOfMemoryError())
    end
    finalizer(give_back, array)
end

function main()
    properties = UInt[1, 1, 0, LIMIT, zeros(UInt, 7)...]  # pinned, on device 0
    @ccall "libcuda.so.1".cuMemPoolCreate(POOL::Ptr{Ptr{Cvoid}}, properties::Ptr{UInt})::Cint
    @ccall "libcuda.so.1".cuMemPoolSetAttribute(POOL[]::Ptr{Cvoid}, RELEASE_THRESHOLD::Cint, typemax(UInt)::Ref{UInt})::Cint
    weights = [device_array() for _ in 1:16]
    for _ in 1:400
        gradient = device_array()  # made here
        KIND == "needed" && push!(weights, gradient)
    end
    KIND == "fails" && error("a bad label")
    println(length(weights))
end

main()
