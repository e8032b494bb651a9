//! Warnings: each reason to doubt a report, as a code with data. `output/warnings.rs` turns them into sentences.
//!
//! In the JSON a report has both: the sentences as `warnings`, and these types as the parallel array
//! `warning_details`. The names of the variants and of their fields are therefore stable.

use std::ops::{Deref, DerefMut};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::event::{Gap, Text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "code", rename_all = "snake_case")]
pub enum Warning {
    // The first five are the totals of the gaps that have the same names.
    EventsLost {
        count: u64,
        larger_ring_helps: bool,
    },
    StacksDropped {
        count: u64,
        larger_ring_helps: bool,
    },
    ForeignCalls {
        count: u64,
    },
    ProcessesNotFollowed {
        count: u64,
    },
    Faults {
        count: u64,
    },
    /// A listing showed descriptors to be open or closed, although no event had said so.
    DescriptorsCorrected {
        count: u64,
    },

    // These concern the frames of the sites that are shown.
    /// A blamed module has no debug information.
    NoLineNumbers {
        module: Text,
    },
    /// A site's stack runs through a runtime, such as Ruby, whose own frames fdtrace cannot read.
    RuntimeUnsupported {
        runtime: Text,
    },
    /// Code that a JIT compiler generated has no names, for lack of a perf map.
    GeneratedCodeUnnamed,
    /// A blamed frame is named by a perf map, which gives no lines.
    PerfMapLacksLines,
    /// A site has no line, which this backend gets only from the hook.
    LinesNeedHook,
    /// A thread ran only Python's standard library, on behalf of code that is not known.
    PythonCallerHidden,
    /// Node made a call in a later tick than it was asked to.
    JavascriptCallerHidden {
        async_stacks: AsyncStacks,
    },
    JavascriptFramesUnread,
    PythonFramesUnread,
    /// A thread ran only the JDK's classes, on behalf of code that is not known.
    JavaCallerHidden,
    JavaFramesUnread,
    /// This many stacks lack the frames that a virtual thread left in the heap when it parked.
    VirtualThreadsParked {
        count: u64,
    },
    /// A stack holds only the runtime's native code.
    OnlyRuntimeOnStack,
    /// A library opened connections for the leading line, and may have lent them to other lines since.
    ConnectionsMayBePooled,
    /// A blamed line rests on a guess.
    ApproximateLine,
    /// This many stacks lack their outermost frames.
    StacksIncomplete {
        count: u64,
    },

    /// A pattern of `--ignore` matched nothing, and so may be misspelt.
    PatternUnused {
        pattern: Text,
    },
    /// A file of several JSON reports is damaged after the one that is shown.
    ReportFileDamaged,

    /// A recording or saved report had only this sentence, or a code that this fdtrace does not know.
    Other {
        #[serde(skip_serializing)]
        text: Text,
    },

    /// Any other gap, under the gap's own name as its code. `Warning::from` makes this variant.
    #[serde(untagged)]
    Gap(#[serde(with = "gap_with_code")] Gap),
}

/// Whether `--async-stacks` could reveal a hidden caller.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AsyncStacks {
    /// The backend does not have the option.
    Unavailable,
    Off,
    On,
}

impl From<Gap> for Warning {
    fn from(gap: Gap) -> Self {
        match gap {
            Gap::EventsLost(count) => Self::EventsLost { count, larger_ring_helps: false },
            Gap::StacksDropped(count) => Self::StacksDropped { count, larger_ring_helps: false },
            Gap::ForeignCalls(count) => Self::ForeignCalls { count },
            Gap::ProcessesNotFollowed(count) => Self::ProcessesNotFollowed { count },
            Gap::Faults(count) => Self::Faults { count },
            Gap::Other(text) => Self::Other { text },
            gap => Self::Gap(gap),
        }
    }
}

/// The warnings of a report or of a diff. They take up two fields of the JSON, so flatten this into its owner.
#[derive(Debug)]
pub struct Warnings<T>(pub Vec<T>);

impl<T> Deref for Warnings<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Warnings<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

impl<'de> Deserialize<'de> for Warnings<Warning> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        /// Early versions of fdtrace wrote only the first field.
        #[derive(Deserialize)]
        struct Saved {
            warnings: Vec<Text>,
            #[serde(default)]
            warning_details: Value,
        }
        let saved = Saved::deserialize(deserializer)?;
        let warnings = saved.warnings.into_iter().enumerate().map(|(index, text)| {
            let details = saved.warning_details.get(index);
            details.and_then(|details| read_details(details, &text)).unwrap_or(Warning::Other { text })
        });
        Ok(Self(warnings.collect()))
    }
}

/// Reads the details that a saved report has for `text`. The result is None if they come from a later fdtrace with
/// codes of its own, or if the file was edited so that they belong to another text. The text then has to do.
pub(super) fn read_details<T: DeserializeOwned>(details: &Value, text: &str) -> Option<T> {
    if details.get("text")? != text {
        return None;
    }
    T::deserialize(details).ok()
}

/// Converts between the form that a gap has in a recording, `"name"` or `{"name": {fields}}`, and the form that every
/// warning has in a report, `{"code": "name", fields}`.
mod gap_with_code {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
    use serde_json::{Map, Value, json};

    use crate::event::Gap;

    #[derive(Serialize, Deserialize)]
    struct WithCode {
        code: String,
        #[serde(flatten)]
        fields: Map<String, Value>,
    }

    pub fn serialize<S: Serializer>(gap: &Gap, serializer: S) -> Result<S::Ok, S::Error> {
        let with_code = match serde_json::to_value(gap).map_err(ser::Error::custom)? {
            Value::String(code) => Some(WithCode { code, fields: Map::new() }),
            Value::Object(variant) => match variant.into_iter().next() {
                Some((code, Value::Object(fields))) => Some(WithCode { code, fields }),
                _ => None,
            },
            _ => None,
        };
        with_code.ok_or_else(|| ser::Error::custom("this gap has a warning of its own"))?.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Gap, D::Error> {
        let WithCode { code, fields } = WithCode::deserialize(deserializer)?;
        let without_fields = Gap::deserialize(json!(code));
        without_fields.or_else(|_| Gap::deserialize(json!({ code: fields }))).map_err(de::Error::custom)
    }
}
