// The stand-in's EFI program: it starts an unpacked Linux kernel by the 64-bit boot
// protocol (the kernel's Documentation/arch/x86/boot.rst and zero-page.rst).
// Debian's kernel is an EFI program itself, but spends seconds of every emulated boot
// on unpacking itself.
//
// build.sh defines CMDLINE, and ENTRY and KERNEL_ROOM from the kernel's headers.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long u64;
typedef u64 __attribute__((ms_abi)) (*method)(u64, u64, u64, u64, u64);
typedef u64 guid[2];

// The field at a byte offset of a UEFI or Linux structure, and a call through one.
#define FIELD(type, base, offset) (*(type *)((u64)(base) + (offset)))
#define CALL(base, offset, ...) call(FIELD(method, base, offset), (u64[5]){__VA_ARGS__})

enum { SYSTEM_RUNTIME_SERVICES = 88, SYSTEM_BOOT_SERVICES = 96, GET_VARIABLE = 72 };
enum { IMAGE_DEVICE = 24, VOLUME_OPEN = 8, FILE_OPEN = 8, FILE_READ = 32 };
enum { ALLOCATE_PAGES = 40, GET_MEMORY_MAP = 56, HANDLE_PROTOCOL = 152, EXIT_BOOT_SERVICES = 232, LOCATE_PROTOCOL = 320 };
enum { PAGE = 4096, KERNEL_ALIGN = 2 << 20, INITRD_ROOM = 16 << 20, MAP_ROOM = 64 << 10, LOAD_ERROR = 1 };

static const guid loaded_image = {0x11d295625b1b31a1, 0x3b7269c9a0003f8e};
static const guid file_system = {0x11d26459964e5b22, 0x3b7269c9a000398e};
static const guid graphics_output = {0x4a3823dc9042a9de, 0x6a5180d0de7afb96};
static const guid apple_boot = {0x4bbbab2a7c436110, 0x829f5c9941fe80a8};

static u64 call(method m, const u64 *a) { return m(a[0], a[1], a[2], a[3], a[4]); }

// allocate returns executable memory below 2 GiB, or 0.
static u64 allocate(u64 services, u64 bytes) {
	u64 address = 0x7fffffff;
	return CALL(services, ALLOCATE_PAGES, 1, 1, bytes / PAGE + 1, (u64)&address) ? 0 : address;
}

// read_file returns the number of bytes read, or 0.
static u64 read_file(u64 folder, const u16 *name, u64 buffer, u64 size) {
	u64 file;
	if (CALL(folder, FILE_OPEN, folder, (u64)&file, (u64)name, 1)) return 0;
	return CALL(file, FILE_READ, file, (u64)&size, buffer) ? 0 : size;
}

// write_cmdline adds the variable boot-args, which macOS would boot with, after a "--".
static void write_cmdline(u64 system, char *line) {
	for (const char *c = CMDLINE " -- "; *c; c++) *line++ = *c;
	u64 size = 1024;
	if (CALL(FIELD(u64, system, SYSTEM_RUNTIME_SERVICES), GET_VARIABLE, (u64)u"boot-args", (u64)apple_boot, 0, (u64)&size, (u64)line))
		size = 0;
	line[size] = 0;
}

static void describe_screen(u64 services, u64 params) {
	u64 output;
	if (CALL(services, LOCATE_PROTOCOL, (u64)graphics_output, 0, (u64)&output)) return;
	u64 mode = FIELD(u64, output, 24), info = FIELD(u64, mode, 8);
	FIELD(u8, params, 0x0f) = 0x70;                      // an EFI framebuffer
	FIELD(u16, params, 0x12) = FIELD(u32, info, 4);      // width
	FIELD(u16, params, 0x14) = FIELD(u32, info, 8);      // height
	FIELD(u16, params, 0x16) = 32;                       // depth
	FIELD(u32, params, 0x18) = FIELD(u64, mode, 24);     // address
	FIELD(u32, params, 0x1c) = FIELD(u64, mode, 32);     // size
	FIELD(u16, params, 0x24) = FIELD(u32, info, 32) * 4; // bytes in a line
	FIELD(u64, params, 0x26) = 0x1808000808081008;       // BGRX
}

static u32 e820_type(u32 efi_type) {
	enum { RAM = 1, RESERVED, ACPI, NVS };
	if ((efi_type >= 1 && efi_type <= 4) || efi_type == 7) return RAM;
	return efi_type == 9 ? ACPI : efi_type == 10 ? NVS : RESERVED;
}

static void describe_memory(u64 params, u64 map, u64 size, u64 stride) {
	struct __attribute__((packed)) { u64 start, size; u32 type; } *table = (void *)(params + 0x2d0);
	u8 n = 0;
	for (u64 entry = map; entry < map + size && n < 128; entry += stride) {
		u64 start = FIELD(u64, entry, 8), bytes = FIELD(u64, entry, 24) * PAGE;
		u32 type = e820_type(FIELD(u32, entry, 0));
		if (n && table[n - 1].type == type && table[n - 1].start + table[n - 1].size == start) {
			table[n - 1].size += bytes;
			continue;
		}
		table[n].start = start, table[n].size = bytes, table[n++].type = type;
	}
	FIELD(u8, params, 0x1e8) = n;
}

// leave_firmware ends the boot services, and tells the kernel where ACPI, SMBIOS and RAM are.
static void leave_firmware(u64 image, u64 system, u64 params, u64 map) {
	u64 services = FIELD(u64, system, SYSTEM_BOOT_SERVICES), size, key, stride;
	u32 version;
	do {
		size = MAP_ROOM;
		CALL(services, GET_MEMORY_MAP, (u64)&size, map, (u64)&key, (u64)&stride, (u64)&version);
	} while (CALL(services, EXIT_BOOT_SERVICES, image, key));
	FIELD(u32, params, 0x1c0) = 0x34364c45; // "EL64"
	FIELD(u32, params, 0x1c4) = system;
	FIELD(u32, params, 0x1c8) = stride;
	FIELD(u32, params, 0x1cc) = version;
	FIELD(u32, params, 0x1d0) = map;
	FIELD(u32, params, 0x1d4) = size;
	describe_memory(params, map, size, stride);
}

u64 __attribute__((ms_abi)) efi_main(u64 image, u64 system) {
	u64 services = FIELD(u64, system, SYSTEM_BOOT_SERVICES), self, volume, folder;
	if (CALL(services, HANDLE_PROTOCOL, image, (u64)loaded_image, (u64)&self) ||
	    CALL(services, HANDLE_PROTOCOL, FIELD(u64, self, IMAGE_DEVICE), (u64)file_system, (u64)&volume) ||
	    CALL(volume, VOLUME_OPEN, volume, (u64)&folder))
		return LOAD_ERROR;

	u64 kernel = allocate(services, KERNEL_ROOM + KERNEL_ALIGN), initrd = allocate(services, INITRD_ROOM);
	u64 params = allocate(services, 2 * PAGE), map = allocate(services, MAP_ROOM);
	if (!kernel || !initrd || !params || !map) return LOAD_ERROR;
	kernel = (kernel + KERNEL_ALIGN - 1) & -(u64)KERNEL_ALIGN;
	u64 initrd_size = read_file(folder, u"initrd", initrd, INITRD_ROOM);
	if (!initrd_size || !read_file(folder, u"kernel", kernel, KERNEL_ROOM) || !read_file(folder, u"params", params, PAGE))
		return LOAD_ERROR;

	FIELD(u8, params, 0x210) = 0xff; // a loader without a registered id
	FIELD(u32, params, 0x218) = initrd;
	FIELD(u32, params, 0x21c) = initrd_size;
	FIELD(u32, params, 0x228) = params + PAGE;
	write_cmdline(system, (char *)params + PAGE);
	describe_screen(services, params);
	leave_firmware(image, system, params, map);
	__asm__ volatile("cli; jmp *%0" : : "r"(kernel + ENTRY), "S"(params) : "memory");
	__builtin_unreachable();
}
