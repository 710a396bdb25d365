//! The current hosted models, as types and by name.
//!
//! Limits and prices come from the tables of LiteLLM 1.114 and genai-prices 0.4, as of [`AS_OF`]. A
//! capability that no source confirms is left out. DeepSeek's prices vary by the hour.
//!
//! An entry describes a model on its own host. On another, it has no price, takes no files and
//! cannot be forced, unless you declare that on its [`ModelSpec`]. On Azure, Bedrock and Vertex it
//! loses only its price and what that cloud does not give it.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::model::{ChatTools, Listed};
use crate::rules;
use crate::usage::Surcharge;
use crate::{ForcedTools, Level, Model, ModelSpec, Price, TakesImages, TakesPdfs, UnforcedTools};

/// The date of the catalog's facts.
pub const AS_OF: &str = "2026-12-25";

macro_rules! catalog {
    ($($level:ident, $chat_tools:ident, json_schema: $json_schema:literal {
        $($model:ident $name:literal $window:literal $output:literal $takes:ident $rules:ident $price:expr;)*
    })*) => {
        $($(
            #[doc = concat!("`", $name, "`")]
            #[derive(Clone, Copy, Debug, Default)]
            pub struct $model;

            catalog!(@takes $takes $model);

            impl Model for $model {
                type Level = catalog!(@level $level $model);

                fn spec(&self) -> ModelSpec {
                    ModelSpec {
                        capability: Self::Level::CAPABILITY,
                        images: $takes.images,
                        pdfs: $takes.pdfs,
                        json_schema: $json_schema,
                        chat_tools: ChatTools::$chat_tools,
                        rules: &rules::$rules,
                        listed: Listed::ALL,
                        ..ModelSpec::new($name, $window, $output).with_price($price)
                    }
                }
            }
        )*)*

        /// Every model in the catalog.
        pub fn all() -> impl Iterator<Item = ModelSpec> {
            [$($($model.spec(),)*)*].into_iter()
        }
    };
    (@takes TEXT $model:ident) => {};
    (@takes IMAGES $model:ident) => {
        #[diagnostic::do_not_recommend]
        impl TakesImages for $model {}
    };
    (@takes ALL $model:ident) => {
        catalog!(@takes IMAGES $model);
        #[diagnostic::do_not_recommend]
        impl TakesPdfs for $model {}
    };
    (@level ForcedTools $model:ident) => { ForcedTools };
    (@level $level:ident $model:ident) => { $level<$model> };
}

// A heading has the level, when its models take tools over Chat Completions, and whether they
// can be held to a schema.
// A row has the type, name, input window, output limit, media, rules, and price (input, cached,
// output).
catalog! {
    ForcedTools, Never, json_schema: true {
        Gpt63Astra "gpt-6.3-astra" 922_000 128_000 ALL GPT_6_3 gpt6(8.0, 0.40, 40.0);
        Gpt62Astra "gpt-6.2-astra" 922_000 128_000 ALL GPT_6_2 gpt6(8.0, 0.40, 40.0);
        Gpt62Sol   "gpt-6.2-sol"   922_000 128_000 ALL GPT_6_2 gpt6(2.0, 0.10, 10.0);
        Gpt61Sol   "gpt-6.1-sol"   922_000 128_000 ALL SOL_6_1 gpt6(2.0, 0.10, 10.0);
    }
    ForcedTools, WithoutReasoning, json_schema: true {
        Gpt61Terra "gpt-6.1-terra" 922_000 128_000 ALL TERRA gpt6(1.0, 0.05, 5.0);
        Gpt6Luna   "gpt-6-luna"    922_000 128_000 ALL LUNA  gpt6(0.10, 0.01, 0.50);
        Gpt54Mini  "gpt-5.4-mini"  272_000 128_000 ALL GPT_5 flat(0.75, 0.075, 4.50);
    }
    UnforcedTools, Always, json_schema: true {
        ClaudeFable52  "claude-fable-5-2"  1_000_000 128_000 ALL THINKER    claude(8.0, 0.20, 40.0);
        ClaudeOpus56   "claude-opus-5-6"   1_000_000 128_000 ALL THINKER    claude(4.0, 0.20, 20.0);
        ClaudeOpus55   "claude-opus-5-5"   1_000_000 128_000 ALL THINKER    claude(4.0, 0.20, 20.0);
        ClaudeSonnet56 "claude-sonnet-5-6" 1_000_000 128_000 ALL THINKER    claude(2.0, 0.10, 10.0);
        ClaudeSonnet55 "claude-sonnet-5-5" 1_000_000 128_000 ALL SONNET_5_5 claude(2.0, 0.10, 10.0);
    }
    ForcedTools, Always, json_schema: true {
        ClaudeSonnet5 "claude-sonnet-5"  1_000_000 128_000 ALL CLAUDE_5  claude(2.0, 0.20, 10.0);
        ClaudeHaiku55 "claude-haiku-5-5" 1_000_000 128_000 ALL CLAUDE_5  haiku_5_5();
        ClaudeHaiku45 "claude-haiku-4-5"   200_000  64_000 ALL HAIKU_4_5 claude(1.0, 0.10, 5.0);
    }
    ForcedTools, Always, json_schema: true {
        Gemini4Carbon     "gemini-4-carbon"       1_048_576 1_048_576 ALL GEMINI flat(4.0, 0.20, 20.0);
        Gemini4Neon       "gemini-4-neon"         1_048_576 1_048_576 ALL GEMINI flat(3.0, 0.15, 15.0);
        Gemini4Hydrogen   "gemini-4-hydrogen"     1_048_576 1_048_576 ALL GEMINI flat(1.50, 0.075, 7.50);
        Gemini38Flash     "gemini-3.8-flash"      1_048_576    65_536 ALL GEMINI flash_3_8_today();
        Gemini35FlashLite "gemini-3.5-flash-lite" 1_048_576    65_536 ALL LITE   flat(0.30, 0.03, 2.50);
    }
    UnforcedTools, Always, json_schema: false {
        DeepSeekV4Pro "deepseek-v4-pro" 1_000_000 393_216 TEXT   DEEPSEEK flat(1.32, 0.044, 3.96);
        DeepSeekFlash "deepseek-flash"  1_000_000 393_216 IMAGES DEEPSEEK flat(0.30, 0.006, 1.20);
    }
    ForcedTools, Always, json_schema: true {
        MistralSmall   "mistral-small-latest" 262_144 262_144 IMAGES MISTRAL flat(0.15, 0.015, 0.60);
        GroqGptOss120b "openai/gpt-oss-120b"  131_072  65_536 TEXT   GPT_OSS flat(0.33, 0.165, 0.71);
    }
}

/// The model with exactly this name. Nothing is guessed from a prefix.
pub fn find(name: &str) -> Option<ModelSpec> {
    all().find(|spec| spec.name == name)
}

struct Files {
    images: bool,
    pdfs: bool,
}

const TEXT: Files = Files {
    images: false,
    pdfs: false,
};
const IMAGES: Files = Files {
    images: true,
    pdfs: false,
};
const ALL: Files = Files {
    images: true,
    pdfs: true,
};

fn flat(input: f64, cached: f64, output: f64) -> Price {
    Price::new(input, output).with_cache(cached, input)
}

fn claude(input: f64, cached: f64, output: f64) -> Price {
    Price::new(input, output).with_cache(cached, input * 1.25)
}

fn gpt6(input: f64, cached: f64, output: f64) -> Price {
    let long_prompt = Some(Surcharge {
        above_tokens: 272_000,
        input: 2.0,
        output: 1.5,
    });
    Price {
        long_prompt,
        ..Price::new(input, output).with_cache(cached, input * 1.25)
    }
}

fn haiku_5_5() -> Price {
    let long_prompt = Some(Surcharge {
        above_tokens: 100_000,
        input: 5.0,
        output: 5.0,
    });
    Price {
        long_prompt,
        ..claude(0.10, 0.01, 0.50)
    }
}

fn flash_3_8_today() -> Price {
    flash_3_8(SystemTime::now())
}

fn flash_3_8(now: SystemTime) -> Price {
    let new_year_2027 = UNIX_EPOCH + Duration::from_secs(1_798_761_600);
    if now < new_year_2027 {
        flat(0.75, 0.075, 3.75)
    } else {
        flat(1.50, 0.15, 7.50)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Capability;

    #[test]
    fn a_name_finds_what_the_type_says() {
        assert_eq!(find("claude-opus-5-5"), Some(ClaudeOpus55.spec()));
        assert_eq!(
            ClaudeOpus55.spec().capability(),
            Some(Capability::UnforcedTools)
        );
        assert_eq!(find("claude-opus"), None);
        assert!(all().all(|spec| find(spec.name()).as_ref() == Some(&spec)));
    }

    #[test]
    fn an_announced_price_applies_from_its_date() {
        let on_day = |day: u64| flash_3_8(UNIX_EPOCH + Duration::from_secs(day * 86_400)).input;
        assert_eq!((on_day(20_818), on_day(20_819)), (0.75, 1.5));
    }
}
