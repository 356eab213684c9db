//! PJRT's table of functions.

mod abi;
mod buffer;
mod device;
mod error;
mod event;
mod executable;
mod gpu;
mod types;

use std::ffi::{c_int, c_void};
use std::ptr::null;

use self::abi::Header;
use self::buffer::*;
use self::device::*;
use self::error::*;
use self::event::*;
use self::executable::*;
use self::types::*;

/// The version whose functions the table has. A newer host leaves the later ones alone.
const VERSION: [c_int; 2] = [0, 115];
const LAYOUTS_EXTENSION: c_int = 4;

type Call = unsafe extern "C" fn(*mut c_void) -> Status;

/// Functions in the header's order. Each is the call of its own name, another that serves, or with `!` a refusal.
macro_rules! table {
    ($($name:ident $(= $call:tt)?,)*) => { [$(table!(@ $name $($call)?)),*] };
    (@ $name:ident) => { $name };
    (@ $name:ident !) => {{
        extern "C" fn refuse(_: *mut c_void) -> Status {
            status(|| Err(Code::Unimplemented.saying(concat!("PJRT_", stringify!($name), " is not supported"))))
        }
        refuse
    }};
    (@ $name:ident $call:ident) => { $call };
}

const CALLS: [Call; 138] = table! {
    Error_Destroy, Error_Message, Error_GetCode, Plugin_Initialize, Plugin_Attributes, Event_Destroy, Event_IsReady,
    Event_Error = Event_Await, Event_Await, Event_OnReady, Client_Create, Client_Destroy,
    Client_PlatformName = platform, Client_ProcessIndex = zero, Client_PlatformVersion = version,
    Client_Devices = list_of_one, Client_AddressableDevices = list_of_one, Client_LookupDevice = look_up,
    Client_LookupAddressableDevice = look_up, Client_AddressableMemories = list_of_one, Client_Compile,
    Client_DefaultDeviceAssignment, Client_BufferFromHostBuffer, DeviceDescription_Id = zero,
    DeviceDescription_ProcessIndex = zero, DeviceDescription_Attributes, DeviceDescription_Kind,
    DeviceDescription_DebugString, DeviceDescription_ToString, Device_GetDescription = the_one, Device_IsAddressable,
    Device_LocalHardwareId = zero, Device_AddressableMemories = list_of_one, Device_DefaultMemory = the_one,
    Device_MemoryStats, Memory_Id = zero, Memory_Kind, Memory_DebugString = Memory_Kind,
    Memory_ToString = Memory_Kind, Memory_AddressableByDevices = list_of_one, Executable_Destroy, Executable_Name,
    Executable_NumReplicas = one, Executable_NumPartitions = one, Executable_NumOutputs,
    Executable_SizeOfGeneratedCodeInBytes = !, Executable_GetCostAnalysis = !, Executable_OutputMemoryKinds,
    Executable_OptimizedProgram = !, Executable_Serialize = !, LoadedExecutable_Destroy = Executable_Destroy,
    LoadedExecutable_GetExecutable, LoadedExecutable_AddressableDevices, LoadedExecutable_Delete,
    LoadedExecutable_IsDeleted, LoadedExecutable_Execute, Executable_DeserializeAndLoad = !,
    LoadedExecutable_Fingerprint = Executable_Fingerprint, Buffer_Destroy, Buffer_ElementType, Buffer_Dimensions,
    Buffer_UnpaddedDimensions = Buffer_Dimensions, Buffer_DynamicDimensionIndices, Buffer_GetMemoryLayout = !,
    Buffer_OnDeviceSizeInBytes, Buffer_Device = buffer_device, Buffer_Memory = buffer_device, Buffer_Delete,
    Buffer_IsDeleted, Buffer_CopyToDevice = copy_buffer, Buffer_ToHostBuffer, Buffer_IsOnCpu, Buffer_ReadyEvent,
    Buffer_UnsafePointer = buffer_address, Buffer_IncreaseExternalReferenceCount, Buffer_DecreaseExternalReferenceCount,
    Buffer_OpaqueDeviceMemoryDataPointer = buffer_address, CopyToDeviceStream_Destroy = !,
    CopyToDeviceStream_AddChunk = !, CopyToDeviceStream_TotalBytes = !, CopyToDeviceStream_GranuleSize = !,
    CopyToDeviceStream_CurrentBytes = !, TopologyDescription_Create = !, TopologyDescription_Destroy = !,
    TopologyDescription_PlatformName = platform, TopologyDescription_PlatformVersion = version,
    TopologyDescription_GetDeviceDescriptions = list_of_one, TopologyDescription_Serialize = !,
    TopologyDescription_Attributes = no_attributes, Compile = !, Executable_OutputElementTypes,
    Executable_OutputDimensions, Buffer_CopyToMemory = copy_buffer, Client_CreateViewOfDeviceBuffer = !,
    Executable_Fingerprint, Client_TopologyDescription = the_one, Executable_GetCompiledMemoryStats = !,
    Memory_Kind_Id = zero, ExecuteContext_Create = !, ExecuteContext_Destroy = !, Buffer_CopyRawToHost = !,
    AsyncHostToDeviceTransferManager_Destroy = !, AsyncHostToDeviceTransferManager_TransferData = !,
    Client_CreateBuffersForAsyncHostToDevice = !, AsyncHostToDeviceTransferManager_RetrieveBuffer = !,
    AsyncHostToDeviceTransferManager_Device = !, AsyncHostToDeviceTransferManager_BufferCount = !,
    AsyncHostToDeviceTransferManager_BufferSize = !, AsyncHostToDeviceTransferManager_SetBufferError = !,
    AsyncHostToDeviceTransferManager_AddMetadata = !, Client_DmaMap = !, Client_DmaUnmap = !,
    Client_CreateUninitializedBuffer = !, Client_UpdateGlobalProcessInfo = !, TopologyDescription_Deserialize = !,
    Client_CreateAliasBuffer = !, Client_FulfillAliasBuffer = !, LoadedExecutable_GetDeviceAssignment,
    Client_CreateErrorBuffer = !, AsyncHostToDeviceTransferManager_TransferLiteral = !, Buffer_CopyRawToHostFuture = !,
    Device_PoisonExecution = !, Device_CreateAsyncTrackingEvent = !, AsyncTrackingEvent_Destroy = !,
    Executable_GetCompileOptions = !, Buffer_DonateWithControlDependency = !, Event_Create = !, Event_Set = !,
    Device_GetAttributes, Client_Load = !, LoadedExecutable_AddressableDeviceLogicalIds, Buffer_Bitcast = !,
    Error_ForEachPayload, TopologyDescription_Fingerprint = !, Executable_ParameterMemoryKinds,
    Device_ClearMemoryStats = !, TopologyDescription_MakeCanonicalShapeForMemorySpace = !,
    TopologyDescription_GetMemorySpaceKindIds = !,
};

const LAYOUT_CALLS: [Call; 7] = table! {
    Layout_Destroy, Layout_Serialize, Client_GetDefaultLayout = default_layout, Buffer_MemoryLayout = buffer_layout,
    Topology_GetDefaultLayout = default_layout, Executable_GetOutputLayouts = result_layouts,
    Executable_GetParameterLayouts = argument_layouts,
};

#[repr(C)]
struct Api {
    header: Header,
    version_header: Header,
    version: [c_int; 2],
    calls: [Call; CALLS.len()],
}

/// Without it, XLA would ask for each program as HLO only to read its layouts.
#[repr(C)]
struct Layouts {
    size: usize,
    kind: c_int,
    next: *const c_void,
    calls: [Call; LAYOUT_CALLS.len()],
}

// SAFETY: it points only to constants.
unsafe impl Sync for Api {}
// SAFETY: as above.
unsafe impl Sync for Layouts {}

static LAYOUTS: Layouts =
    Layouts { size: size_of::<Layouts>(), kind: LAYOUTS_EXTENSION, next: null(), calls: LAYOUT_CALLS };

static API: Api = Api {
    header: Header { size: size_of::<Api>(), extension: (&raw const LAYOUTS).cast() },
    version_header: Header::of::<(Header, [c_int; 2])>(),
    version: VERSION,
    calls: CALLS,
};

/// The plugin's `PJRT_Api`.
#[unsafe(no_mangle)]
pub extern "C" fn GetPjrtApi() -> *const c_void {
    (&raw const API).cast()
}
