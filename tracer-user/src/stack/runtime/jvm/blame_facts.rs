//! What the rules of blame need to know about the JDK's own code.

use std::path::Path;

use super::Jvm;
use crate::event::{Cleanup, Frame, Language, Text};
use crate::stack::runtime::blame_facts::{BlameFacts, CodeForm};

/// The launcher, and those of the JDK's native libraries that open or close descriptors.
#[rustfmt::skip]
const JDK_MODULES: [&str; 20] = [
    "java", "libattach.so", "libawt.so", "libawt_xawt.so", "libdt_socket.so", "libextnet.so", "libfontmanager.so",
    "libinstrument.so", "libjava.so", "libjdwp.so", "libjimage.so", "libjli.so", "libjsound.so", "libmanagement.so",
    "libmanagement_ext.so", "libnet.so", "libnio.so", "libprefs.so", "libsctp.so", "libzip.so",
];

/// The loops that act on objects which the garbage collector has found unreachable. An explicit `close` runs the same
/// cleaning action, so only these outer frames tell the two apart.
const REFERENCE_LOOPS: [&str; 3] = [
    "jdk.internal.ref.CleanerImpl.run",
    "java.lang.ref.Finalizer.runFinalizer",
    "java.lang.ref.Reference$ReferenceHandler.run",
];

impl BlameFacts for Jvm {
    fn language(&self) -> Option<Language> {
        Some(Language::Java)
    }

    fn code_form(&self) -> CodeForm {
        CodeForm::Scripts
    }

    fn is_own_module(&self, name: &str, _path: &Path) -> bool {
        JDK_MODULES.contains(&name)
    }

    /// `HttpURLConnection` keeps idle connections for the next request.
    fn pool_markers(&self) -> &'static [&'static str] {
        &["sun.net.www.http.", "sun.net.www.protocol.http"]
    }

    /// What a class of the JDK opens as it is initialized, such as NIO's spare socket, serves the whole process.
    fn is_housekeeping(&self, frame: &Frame) -> bool {
        frame.function.as_ref().is_some_and(|function| function.ends_with(".<clinit>"))
    }

    fn cleanup(&self, functions: &[Text]) -> Option<Cleanup> {
        functions.iter().any(|function| REFERENCE_LOOPS.contains(&&**function)).then_some(Cleanup::Collector)
    }
}
