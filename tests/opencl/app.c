// Small OpenCL programs for the tests of `cmdsim record`. The first argument picks one.
// It uses the first device of the first platform.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_1_APIS
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ITEMS = 1024, BYTES = ITEMS * sizeof(cl_int) };

static const char *SOURCE =
    "kernel void fill(global int *out) { out[get_global_id(0)] = get_global_id(0); }\n"
    "kernel void twice(global const int *in, global int *out) { out[get_global_id(0)] = 2 * in[get_global_id(0)]; }\n"
    "kernel void spin(global volatile int *out, long steps) { for (long i = 0; i != steps; i++) out[0] += 1; }\n";

static cl_device_id device;
static cl_context context;
static cl_command_queue a, b;
static cl_mem x, y;
static cl_kernel fill, twice, spin;
static cl_int host[ITEMS];
static sem_t called;

#define OK(call) check(call, __LINE__)
static void check(cl_int status, int line) {
    if (status != CL_SUCCESS) {
        fprintf(stderr, "line %d: error %d\n", line, status);
        exit(99);
    }
}

static cl_mem buffer(void) { return clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL); }

static cl_event launch(cl_command_queue queue, cl_kernel kernel, cl_mem first, cl_mem second, cl_event after) {
    size_t global = kernel == spin ? 1 : ITEMS, local = kernel == spin ? 1 : 64;
    cl_event event;
    OK(clSetKernelArg(kernel, 0, sizeof first, &first));
    if (second) OK(clSetKernelArg(kernel, 1, sizeof second, &second));
    OK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &global, &local, after != NULL, after ? &after : NULL, &event));
    return event;
}

static cl_event spin_for(cl_command_queue queue, cl_long steps) {
    OK(clSetKernelArg(spin, 1, sizeof steps, &steps));
    return launch(queue, spin, x, NULL, NULL);
}

static void print_sum(cl_command_queue queue, cl_mem from) {
    long sum = 0;
    OK(clEnqueueReadBuffer(queue, from, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    for (int i = 0; i < ITEMS; i++) sum += host[i];
    printf("sum %ld\n", sum);
}

// Tells the test that no compiling is left to do.
static void warm_up(void) {
    spin_for(a, 1);
    OK(clFinish(a));
    puts("warm");
    fflush(stdout);
}

static void right(void) {
    cl_event filled = launch(a, fill, x, NULL, NULL);
    OK(clFlush(a));
    launch(b, twice, x, y, filled);
    print_sum(b, y);
}

static void no_flush(void) {
    launch(b, twice, x, y, launch(a, fill, x, NULL, NULL));
    print_sum(b, y);
}

// It runs well, since the host dawdles.
static void race(void) {
    launch(a, fill, x, NULL, NULL);
    OK(clFlush(a));
    usleep(300000);
    launch(b, twice, x, y, NULL);
    print_sum(b, y);
    OK(clFinish(a));
}

// Each queue has its own half of one buffer, by offsets or by sub-buffers.
static void halves(void) {
    cl_command_queue queues[] = {a, b};
    for (size_t half = 0; half < 2; half++) {
        size_t offset = half * ITEMS / 2, items = ITEMS / 2;
        cl_buffer_region region = {half * BYTES / 2, BYTES / 2};
        cl_mem part = clCreateSubBuffer(y, 0, CL_BUFFER_CREATE_TYPE_REGION, &region, NULL);
        OK(clEnqueueWriteBuffer(queues[half], x, CL_FALSE, region.origin, region.size, host, 0, NULL, NULL));
        OK(clSetKernelArg(fill, 0, sizeof x, &x));
        OK(clEnqueueNDRangeKernel(queues[half], fill, 1, &offset, &items, NULL, 0, NULL, NULL));
        OK(clSetKernelArg(fill, 0, sizeof part, &part));
        OK(clEnqueueNDRangeKernel(queues[half], fill, 1, NULL, &items, NULL, 0, NULL, NULL));
    }
    OK(clFinish(a));
    OK(clFinish(b));
    print_sum(a, y);
}

static void overlap(void) {
    OK(clEnqueueWriteBuffer(a, x, CL_FALSE, 0, 3000, host, 0, NULL, NULL));
    OK(clEnqueueWriteBuffer(b, x, CL_FALSE, 2000, 2000, host, 0, NULL, NULL));
    OK(clFinish(a));
    OK(clFinish(b));
}

static void *produce(void *unused) {
    spin_for(a, 1000000000);
    launch(a, fill, x, NULL, NULL);
    OK(clFinish(a));
    return unused;
}

static void threads(void) {
    pthread_t producer;
    OK(clEnqueueWriteBuffer(b, x, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    pthread_create(&producer, NULL, produce, NULL);
    pthread_join(producer, NULL);
    launch(b, twice, x, y, NULL);
    print_sum(b, y);
}

static void CL_CALLBACK post(cl_event event, cl_int status, void *user) {
    (void)event;
    if (user) OK(clSetUserEventStatus(user, status));
    else sem_post(&called);
}

static void callbacks(void) {
    cl_event gate = clCreateUserEvent(context, NULL);
    OK(clSetEventCallback(spin_for(a, 1000000000), CL_COMPLETE, post, gate));
    OK(clFlush(a));
    OK(clSetEventCallback(launch(b, fill, x, NULL, gate), CL_COMPLETE, post, NULL));
    OK(clFlush(b));
    sem_wait(&called);
    launch(a, twice, x, y, NULL);
    print_sum(a, y);
}

// Each link registers the next.
static void CL_CALLBACK next_link(cl_event event, cl_int status, void *left) {
    (void)event, (void)status;
    if (--*(int *)left < 0) return (void)sem_post(&called);
    OK(clSetEventCallback(launch(a, fill, x, NULL, NULL), CL_COMPLETE, next_link, left));
    OK(clFlush(a));
}

static void chain(void) {
    static int left = 50;
    next_link(NULL, 0, &left);
    sem_wait(&called);
    print_sum(b, x);
}

static void poll_for(cl_event event) {
    cl_int status;
    do OK(clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    while (status > CL_COMPLETE);
}

static void polls(void) {
    spin_for(a, 1000000000);
    cl_event filled = launch(a, fill, x, NULL, NULL);
    OK(clFlush(a));
    poll_for(filled);
    launch(b, twice, x, y, NULL);
    print_sum(b, y);
}

static void *spin_alone(void *unused) {
    spin_for(a, 1000000000);
    OK(clFinish(a));
    return unused;
}

// The two threads have nothing in common but the join.
static void join(void) {
    pthread_t worker;
    OK(clEnqueueWriteBuffer(b, y, CL_TRUE, 0, BYTES, host, 0, NULL, NULL));
    pthread_create(&worker, NULL, spin_alone, NULL);
    pthread_join(worker, NULL);
    print_sum(b, y);
}

// It reads a status once, and that of a command that it has not flushed.
static void glance(void) {
    cl_event filled = launch(a, fill, x, NULL, NULL);
    cl_int status;
    usleep(500000);
    OK(clGetEventInfo(filled, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));
    print_sum(a, x);
}

// A race, though a callback could have told the host of the end.
static void sleeper(void) {
    warm_up();
    OK(clSetEventCallback(spin_for(a, 1000), CL_COMPLETE, post, NULL));
    OK(clFlush(a));
    sleep(1);
    print_sum(b, x);
}

static void leak(void) { launch(a, fill, x, NULL, clCreateUserEvent(context, NULL)); }

static void passes(void) {
    for (int pass = 0; pass < 200; pass++) {
        OK(clReleaseEvent(spin_for(a, 20000)));
        OK(clFinish(a));
    }
}

static void gated(void) {
    warm_up();
    launch(a, twice, x, y, clCreateUserEvent(context, NULL));
    OK(clFinish(a));
}

static void endless(void) {
    warm_up();
    spin_for(a, -1);
    print_sum(a, x);
}

static void crash(void) {
    launch(a, fill, x, NULL, NULL);
    OK(clFinish(a));
    launch(b, twice, x, y, clCreateUserEvent(context, NULL));
    abort();
}

static void failure(void) {
    cl_event gate = clCreateUserEvent(context, NULL), filled = launch(a, fill, x, NULL, gate);
    OK(clSetUserEventStatus(gate, -7));
    printf("wait %d\n", clWaitForEvents(1, &filled));
    exit(3);
}

static void every_kind(void) {
    const size_t zero[] = {0, 0, 0}, sides[] = {16, 16, 1}, grid[] = {32, 32}, group[] = {8, 4};
    const cl_image_format format = {CL_RGBA, CL_UNSIGNED_INT8};
    const cl_uint colour[] = {1, 2, 3, 4};
    cl_mem image = clCreateImage2D(context, 0, &format, 16, 16, 0, NULL, NULL);
    cl_mem other = clCreateImage2D(context, 0, &format, 16, 16, 0, NULL, NULL);
    cl_event event;
    size_t pitch;
    OK(clEnqueueFillBuffer(a, x, colour, 4, 0, BYTES, 0, NULL, NULL));
    OK(clEnqueueWriteBuffer(a, x, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    OK(clEnqueueCopyBuffer(a, x, y, 0, 0, BYTES, 0, NULL, NULL));
    OK(clEnqueueWriteBufferRect(a, x, CL_FALSE, zero, zero, sides, 0, 0, 0, 0, host, 0, NULL, NULL));
    OK(clEnqueueCopyBufferRect(a, x, y, zero, zero, sides, 0, 0, 0, 0, 0, NULL, NULL));
    OK(clEnqueueReadBufferRect(a, y, CL_TRUE, zero, zero, sides, 0, 0, 0, 0, host, 0, NULL, NULL));
    OK(clEnqueueWriteImage(a, image, CL_FALSE, zero, sides, 0, 0, host, 0, NULL, NULL));
    OK(clEnqueueFillImage(a, image, colour, zero, sides, 0, NULL, NULL));
    OK(clEnqueueCopyImage(a, image, other, zero, zero, sides, 0, NULL, NULL));
    OK(clEnqueueCopyImageToBuffer(a, other, x, zero, sides, 0, 0, NULL, NULL));
    OK(clEnqueueCopyBufferToImage(a, x, image, 0, zero, sides, 0, NULL, NULL));
    OK(clEnqueueReadImage(a, image, CL_TRUE, zero, sides, 0, 0, host, 0, NULL, NULL));
    void *mapped = clEnqueueMapBuffer(a, y, CL_TRUE, CL_MAP_WRITE, 0, BYTES, 0, NULL, NULL, NULL);
    OK(clEnqueueUnmapMemObject(a, y, mapped, 0, NULL, NULL));
    mapped = clEnqueueMapImage(a, image, CL_TRUE, CL_MAP_READ, zero, sides, &pitch, NULL, 0, NULL, NULL, NULL);
    OK(clEnqueueUnmapMemObject(a, image, mapped, 0, NULL, NULL));
    OK(clEnqueueMigrateMemObjects(a, 1, &y, 0, 0, NULL, NULL));
    OK(clSetKernelArg(fill, 0, sizeof y, &y));
    OK(clEnqueueTask(a, fill, 0, NULL, NULL));
    OK(clEnqueueNDRangeKernel(a, fill, 2, NULL, grid, group, 0, NULL, NULL));
    OK(clEnqueueMarker(a, &event));
    OK(clEnqueueBarrier(a));
    OK(clEnqueueMarkerWithWaitList(a, 1, &event, NULL));
    OK(clEnqueueBarrierWithWaitList(a, 1, &event, NULL));
    cl_int *shared = clSVMAlloc(context, 0, BYTES, 0);
    OK(clEnqueueSVMMemFill(a, shared, colour, 4, BYTES, 0, NULL, NULL));
    OK(clEnqueueSVMMemcpy(a, CL_TRUE, host, shared, BYTES, 0, NULL, NULL));
    OK(clEnqueueSVMMap(a, CL_TRUE, CL_MAP_READ, shared, BYTES, 0, NULL, NULL));
    OK(clEnqueueSVMUnmap(a, shared, 0, NULL, NULL));
    print_sum(a, x);
}

static void print_counts(const char *when, cl_event event) {
    cl_uint counts[4];
    // The driver drops its own references a little after the end.
    usleep(100000);
    OK(clGetEventInfo(event, CL_EVENT_REFERENCE_COUNT, sizeof *counts, &counts[0], NULL));
    OK(clGetCommandQueueInfo(a, CL_QUEUE_REFERENCE_COUNT, sizeof *counts, &counts[1], NULL));
    OK(clGetContextInfo(context, CL_CONTEXT_REFERENCE_COUNT, sizeof *counts, &counts[2], NULL));
    OK(clGetMemObjectInfo(x, CL_MEM_REFERENCE_COUNT, sizeof *counts, &counts[3], NULL));
    printf("%s: %u %u %u %u\n", when, counts[0], counts[1], counts[2], counts[3]);
}

// Prints all that the layer could have changed.
static void probe(void) {
    const cl_queue_properties none[] = {CL_QUEUE_PROPERTIES, 0, 0};
    const cl_queue_properties profiled[] = {CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0}, bad[] = {12345, 1, 0};
    const cl_queue_properties *lists[] = {NULL, none, profiled, bad};
    cl_event gate = clCreateUserEvent(context, NULL), event = launch(a, fill, x, NULL, gate);
    cl_ulong value;
    cl_int status;
    print_counts("pending", event);
    OK(clSetUserEventStatus(gate, CL_COMPLETE));
    OK(clEnqueueWriteBuffer(a, x, CL_FALSE, 0, BYTES, host, 0, NULL, NULL));
    OK(clFinish(a));
    print_counts("ended", event);
    printf("profiling %d\n", clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof value, &value, NULL));
    for (int i = 0; i < 4; i++) {
        cl_command_queue queue = clCreateCommandQueueWithProperties(context, device, lists[i], &status);
        cl_queue_properties list[8] = {0};
        size_t size = 0;
        printf("queue %d\n", status);
        if (!queue) continue;
        OK(clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES, sizeof value, &value, NULL));
        status = clGetCommandQueueInfo(queue, CL_QUEUE_PROPERTIES_ARRAY, sizeof list, list, &size);
        printf("  flags %lu, list %d %zu %lu %lu\n", value, status, size, list[0], list[1]);
        event = launch(queue, fill, y, NULL, NULL);
        OK(clFinish(queue));
        printf("  profiling %d\n", clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, sizeof value, &value, NULL));
    }
    printf("too large %d\n", clEnqueueReadBuffer(a, x, CL_TRUE, 1, BYTES, host, 0, NULL, NULL));
    printf("no list %d\n", clEnqueueReadBuffer(a, x, CL_TRUE, 0, BYTES, host, 2, NULL, NULL));
    printf("no size %d\n", clEnqueueNDRangeKernel(a, fill, 9, NULL, NULL, NULL, 0, NULL, NULL));
    printf("no queue %d %d\n", clFinish(NULL), clEnqueueBarrier(NULL));
    printf("no events %d\n", clWaitForEvents(0, NULL));
    printf("no function %d\n", clSetEventCallback(event, CL_COMPLETE, NULL, NULL));
    printf("no stage %d\n", clSetEventCallback(event, 9, post, NULL));
    printf("twice %d\n", clSetUserEventStatus(gate, CL_COMPLETE));
    printf("no user event %d\n", clSetUserEventStatus(event, CL_COMPLETE));
}

static double now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

// Prints the least time of a call in any batch, and at its end the peak memory. A gate keeps the device out of it.
static void cost(void) {
    enum { BATCH = 100 };
    const char *wanted = getenv("BATCHES");
    const size_t one = 1;
    double least[3] = {1e18, 1e18, 1e18};
    const int is_profiled = getenv("PROFILING") != NULL;
    cl_event events[BATCH];
    if (is_profiled) a = clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL);
    for (int batch = wanted ? atoi(wanted) : 300; batch > 0; batch--) {
        cl_event gate = clCreateUserEvent(context, NULL);
        double at[4];
        OK(clEnqueueMarkerWithWaitList(a, 1, &gate, NULL));
        at[0] = now_ns();
        for (int i = 0; i < BATCH; i++) OK(clSetKernelArg(fill, 0, sizeof x, &x));
        at[1] = now_ns();
        for (int i = 0; i < BATCH; i++) OK(clEnqueueNDRangeKernel(a, fill, 1, NULL, &one, &one, 0, NULL, is_profiled ? &events[i] : NULL));
        at[2] = now_ns();
        OK(clSetUserEventStatus(gate, CL_COMPLETE));
        OK(clFinish(a));
        OK(clReleaseEvent(gate));
        at[3] = now_ns();
        for (int i = 0; is_profiled && i < BATCH; i++) OK(clReleaseEvent(events[i]));
        const double times[] = {at[1] - at[0], at[2] - at[1], at[3] - at[1]};
        for (int i = 0; i < 3; i++) least[i] = times[i] < least[i] ? times[i] : least[i];
    }
    printf("argument %.0f ns, enqueue %.0f ns, with its share of the finish %.0f ns\n", least[0] / BATCH, least[1] / BATCH, least[2] / BATCH);
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && fgets(line, sizeof line, status))
        if (!strncmp(line, "VmHWM", 5)) fputs(line, stdout);
    if (status) fclose(status);
}

static void nothing(void) {}

int main(int count, char **arguments) {
#define PROGRAM(name) {#name, name}
    const struct {
        const char *name;
        void (*run)(void);
    } programs[] = {
        PROGRAM(right),   PROGRAM(no_flush),  PROGRAM(race),    PROGRAM(halves),  PROGRAM(overlap),    PROGRAM(threads),
        PROGRAM(chain),   PROGRAM(callbacks), PROGRAM(polls),   PROGRAM(passes),  PROGRAM(gated),      PROGRAM(endless),
        PROGRAM(crash),   PROGRAM(failure),   PROGRAM(probe),   PROGRAM(cost),    PROGRAM(every_kind), PROGRAM(nothing),
        PROGRAM(join),    PROGRAM(glance),    PROGRAM(sleeper), PROGRAM(leak),
    };
    cl_platform_id platform;
    OK(clGetPlatformIDs(1, &platform, NULL));
    OK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
    context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    a = clCreateCommandQueue(context, device, 0, NULL), b = clCreateCommandQueue(context, device, 0, NULL);
    x = buffer(), y = buffer();
    // A second argument is the options of the build.
    cl_program program = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
    OK(clBuildProgram(program, 1, &device, count > 2 ? arguments[2] : NULL, NULL, NULL));
    fill = clCreateKernel(program, "fill", NULL), twice = clCreateKernel(program, "twice", NULL);
    spin = clCreateKernel(program, "spin", NULL);
    sem_init(&called, 0, 0);
    for (size_t i = 0; count > 1 && i < sizeof programs / sizeof *programs; i++) {
        if (!strcmp(programs[i].name, arguments[1])) return programs[i].run(), 0;
    }
    return 98;
}
