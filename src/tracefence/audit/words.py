"""The report's wording, in English and Chinese."""

from tracefence.errors import TracefenceError

LANGUAGES = ("en", "zh")

_WORDS = {
    "title": ("Agent audit report", "智能体审计报告"),
    "made_at": ("Made", "生成时间"),
    "zone": ("Times below are in this time zone.", "下文时间均为此时区。"),
    "scope": ("Scope", "审计范围"),
    "whole_log": ("The whole log", "全部日志"),
    "since": ("From", "起始时间"),
    "until": ("Before", "截止时间"),
    "user": ("User", "用户"),
    "session": ("Session", "会话"),
    "tag": ("Tag", "标签"),
    "status": ("Status", "状态"),
    "subject": ("Data subject", "数据主体"),
    "contents": ("Contents", "内容"),
    "totals": (
        "Runs: {}. Tool calls: {}. File uses: {}. Refusals: {}.",
        "运行 {} 次，工具调用 {} 次，文件访问 {} 次，拒绝 {} 次。",
    ),
    "verified": ("The log verified.", "日志校验通过。"),
    "failed": (
        "The log did not verify. Do not rely on this report until that is explained.",
        "日志校验未通过。查明原因之前，请勿采信本报告。",
    ),
    "complete": ("Nothing in scope is known to be absent.", "审计范围内未发现记录缺失。"),
    "incomplete": ("The record is incomplete: see Coverage.", "记录不完整，详见“覆盖情况”。"),
    "no_runs": ("No run in the log falls in this scope.", "日志中没有属于此范围的运行。"),
    "none": ("None.", "无。"),
    "none_recorded": ("None recorded.", "无记录。"),
    "more": ("And {} more, listed in coverage.json.", "另有 {} 项，见 coverage.json。"),
    # Services
    "services": ("Services called", "调用的服务"),
    "service": ("Service", "服务"),
    "kind": ("Kind", "类型"),
    "tool": ("Tool", "工具"),
    "llm": ("Model", "模型"),
    "retriever": ("Retriever", "检索器"),
    "version": ("Version", "版本"),
    "version_or_provider": ("Version or provider", "版本或提供方"),
    "calls": ("Calls", "调用次数"),
    "outcomes": ("Outcomes", "结果"),
    "status_success": ("success", "成功"),
    "status_failure": ("failure", "失败"),
    "status_timeout": ("timeout", "超时"),
    "status_denied": ("denied", "被拒绝"),
    "status_cancelled": ("cancelled", "已取消"),
    "status_interrupted": ("interrupted", "已中断"),
    "status_running": ("running", "运行中"),
    "status_unfinished": ("unfinished", "未结束"),
    # Coverage
    "coverage": ("Coverage", "覆盖情况"),
    "verification": ("Verification", "校验结果"),
    "extent": (
        "Lines checked: {}. Segments: {}. Writers: {}.",
        "已校验 {} 行，共 {} 个分段、{} 个写入进程。",
    ),
    "with_seal": (
        "The log was also compared with a signed seal of {}, which shows a rewritten chain, a cut tail or a "
        "deleted writer up to that moment. Lines written since: {}.",
        "日志还与 {} 的签名封存做了比对，可发现此前的整链重写、尾部截断和写入进程被整体删除。"
        "封存后新增 {} 行。",
    ),
    "without_seal": (
        "The hash chain shows lines that were changed, put in, moved or taken out. No earlier seal was "
        "compared, so a rewritten chain, a cut tail or a deleted writer would not show.",
        "哈希链可发现行的修改、插入、调序和删除。本次未比对早先的封存，因此无法发现整链重写、尾部截断或写入进程被整体删除。",
    ),
    "tampered": ("Tampered with or corrupt", "被篡改或已损坏"),
    "missing": ("Lines missing", "记录缺失"),
    "unconfirmed": ("Could not be confirmed", "无法确认"),
    "affected": ("Traces of this report that are affected", "本报告中受影响的链路"),
    "gap": ("Gaps", "记录空缺"),
    "gap_row": ("Events that could not be written: {}.", "有 {} 个事件未能写入。"),
    "torn": ("Crashes", "异常中断"),
    "torn_row": ("A writer stopped in the middle of a line.", "写入进程在写到一行中途时停止。"),
    "pruned": ("Pruned segments", "已清理的分段"),
    "pruned_row": (
        "Segments removed by a retention rule, and not read for this report: {}.",
        "有 {} 个分段已按保留规则移除，未纳入本报告。",
    ),
    "not_read": ("Not read", "未能读取"),
    "unread": (
        "Cannot tell whether more runs match. Pruned segments in the time range that could not be read: {}.",
        "无法判断是否还有其他匹配的运行：时间范围内有 {} 个已清理的分段无法读取。",
    ),
    "extract": ("Extracts", "摘录"),
    "extract_row": (
        "The source is an extract. It has no chain, and lines may have been left out.",
        "数据来源是摘录，没有哈希链，可能有行被略去。",
    ),
    "unfinished": ("Unfinished runs and calls", "未结束的运行和调用"),
    "clipped": ("Clipped values", "被截断的值"),
    "lost_value": ("Runs with a value that is not in the log", "有值不在日志中的运行"),
    "lost_beginning": ("Runs that lost their beginning", "开头缺失的运行"),
    "sampled": ("Sampled runs, which may lack calls", "经过采样的运行（可能缺少调用）"),
    "shortened": (
        "Results that are whole here, and a preview in calls.jsonl and calls.csv: {}.",
        "有 {} 个结果在本报告中完整，在 calls.jsonl 和 calls.csv 中仅为预览。",
    ),
    "previews_only": (
        "Some of the log holds only previews, so long values are cut and cannot be searched in full.",
        "部分日志只保存了预览，较长的值被截断，无法完整检索。",
    ),
    "search": ("Search for the subject", "数据主体检索"),
    "unsearchable": (
        "Segments masked under another key, in which the subject could not be looked for: {}.",
        "有 {} 个分段使用其他密钥脱敏，无法在其中检索该主体。",
    ),
    "ambiguous": (
        "The log uses partial masks, which several people may share. Some runs may be another person's.",
        "日志使用部分掩码，不同的人可能掩码相同，部分运行可能属于他人。",
    ),
    "searched": (
        "A run is included if any of its values holds the subject, also as part of an earlier turn.",
        "只要运行中的任一值（包括对话历史）含有该主体，即纳入本报告。",
    ),
    # Runs
    "runs": ("Runs and calls", "运行与调用"),
    "run": ("Run", "运行"),
    "trace": ("Trace", "链路"),
    "in_doubt": ("Verification puts this run in doubt.", "校验发现此运行的记录存疑。"),
    "shared": (
        "This run also served other users or sessions. Their steps, and those common to all, are left out.",
        "此运行还服务了其他用户或会话，其步骤及公共步骤未列入本报告。",
    ),
    "question": ("Question", "提问"),
    "answer": ("Answer", "回答"),
    "thought": ("Thought", "思考"),
    "parameters": ("Parameters", "参数"),
    "rewritten": ("Passed on as", "实际传入"),
    "result": ("Result", "返回结果"),
    "error": ("Error", "错误"),
    "late": ("Ended after its timeout", "超时后才结束"),
    "no_version": ("no version", "无版本"),
    "is_clipped": ("The log does not hold all of this.", "日志未保存完整内容。"),
    # Files, refusals, documents and policy
    "call": ("Call", "调用"),
    "time": ("Time", "时间"),
    "files": ("Files read and changed", "读取和修改的文件"),
    "operation": ("Operation", "操作"),
    "path": ("Path and SHA-256", "路径与 SHA-256"),
    "before": ("before", "操作前"),
    "after": ("after", "操作后"),
    "no_file": ("no file", "文件不存在"),
    "not_seen": (
        "The guard let this through, and did not see the content.",
        "护栏已放行，但未读取文件内容。",
    ),
    "refusals": ("Refusals", "拒绝记录"),
    "decision": ("Decision", "决定"),
    "deny": ("refused", "已拒绝"),
    "warn": ("only warned", "仅警告"),
    "request": ("Request and reason", "请求与原因"),
    "documents": ("Documents retrieved", "检索到的文档"),
    "query": ("Query", "查询"),
    "score": ("score", "得分"),
    "policy": ("Policy in force", "生效的策略"),
    "guard_policy": ("Guard policy", "护栏策略"),
    "no_guard": ("No guard recorded a decision in these runs.", "这些运行中没有护栏决定的记录。"),
    "recording": ("Recording settings", "记录设置"),
    "checking": ("Checking this bundle", "核验本审计包"),
    "how_to_check": (
        "Run these in the bundle's folder. The first shows that no file was changed, and the second that "
        "the list was signed. The third prints the signer's fingerprint: compare it with one that you "
        "got from the signer by another way.",
        "在审计包目录中运行以下命令。第一条确认文件未被改动，第二条确认清单已签名，第三条输出签名者的公钥指纹，请与通过其他渠道从签名者处取得的指纹比对。",
    ),
    "fingerprint": ("Signer's fingerprint", "签名者指纹"),
}


def words_in(language: str) -> dict[str, str]:
    if language not in LANGUAGES:
        raise TracefenceError(f"There is no report in {language!r}. Use one of: {', '.join(LANGUAGES)}.")
    return {name: forms[LANGUAGES.index(language)] for name, forms in _WORDS.items()}
