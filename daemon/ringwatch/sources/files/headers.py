"""The names that exports give to each column, best first."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal

Kind = Literal["returns", "prices", "holdings", "trades", "accounts", "instruments"]
Chosen = Mapping[Any, str]  # the user's header for a role
Found = dict[str, list[int]]  # the columns of each role

_EXECUTION = "executiontime exectime orderexecutiontime filltime transacttime tradetime"
_TIME = f"""{_EXECUTION}
    time date datetime timestamp asof asofdate tradedate tradingdate tradingday navdate
    dealdate transactiondate executiondate activitydate rundate 成交日期 成交时间
    pricedate valuationdate holdingsdate holdingdate positiondate reportdate enddate
    periodend datadate caldt dates dt day period quarter month week datum fecha
    日期 交易日期 净值日期 截止日期 报告期 时间 季度"""
_ACCOUNT = """account accountid accountnumber accountno accountcode acct acctid clientaccountid
    clientid clientcode customerid 资金账号 股东账号 fundid fundcode fundticker fundsymbol fund
    portfolioid portfoliocode portfolio etf konto fonds 账户 基金代码"""
_ACCOUNT_NAME = " accountname fundname portfolioname"
TICKERS = ("ticker", "symbol", "tickersymbol", "stockticker", "holdingticker")
SECURITY_IDS = ("isin", "cusip", "sedol", "wkn", "figi")
_INSTRUMENT = f"""instrument instrumentid permno gvkey {" ".join(TICKERS)} securityid securitycode
    scripcode stockcode tscode {" ".join(SECURITY_IDS)} security stock asset
    股票代码 证券代码 代码 code"""
_OPTION = {
    "option": "option putcall callput putorcall optiontype right",
    "expiry": "expiry expiration expirydate expirationdate",
    "strike": "strike strikeprice",
}
FILLED = ("filledquantity", "filledqty", "executedquantity", "execqty", "lastqty", "filled")
_SERIES = f"{_ACCOUNT} {_INSTRUMENT} series id {_ACCOUNT_NAME} name"
_RETURN = """return returns simplereturn dailyreturn dailyreturns totalreturn netreturn
    monthlyreturn weeklyreturn ret pctchange pctchg changepct rendite
    收益率 日收益率 日增长率 涨跌幅"""
_PRICE = """price adjclose adjustedclose adjnav prices close closeprice closingprice closelast
    pxlast lastprice last nav navpershare unitnav netvalue prc schlusskurs schluss kurs
    复权净值 单位净值 收盘价 收盘 累计净值"""
_WEIGHT = """weight weights weighting portfolioweight weightpct pctweight weightpercent ofnetassets
    pctofnetassets percentofnetassets ofnav percentofnav offund ofportfolio allocation gewichtung
    gewicht 占净值比例 权重 marketvalue mktval positionvalue currentvalue ofaccount value"""
_NAMES: dict[Kind, dict[str, str]] = {
    "returns": {
        "time": _TIME,
        "account": _SERIES,
        "return": _RETURN,
    },
    "prices": {
        "time": _TIME,
        "account": _SERIES,
        "price": _PRICE,
    },
    "holdings": {
        "time": _TIME,
        "account": _ACCOUNT + _ACCOUNT_NAME,
        "instrument": _INSTRUMENT + " holding identifier",
        "weight": _WEIGHT,
        "side": "longshort longorshort positionside side direction 多空",
        "asset_class": "assetclass assettype securitytype",
        "amendment": "amendment amendmenttype",
        **_OPTION,
    },
    "trades": {
        "time": f"{_EXECUTION} datetime timestamp tradedate {_TIME}",
        "account": f"{_ACCOUNT} client customer {_ACCOUNT_NAME} clientname customername trader",
        "instrument": _INSTRUMENT + " tradingsymbol scrip securityname",
        "quantity": f"""{" ".join(FILLED)} quantity qty quantitytraded tradedquantity tradedqty
            signedquantity shares noofshares units size volume stück anzahl menge 成交数量 数量""",
        "bought": """buyquantity buyqty quantitybought qtybought boughtquantity boughtqty
            sharesbought unitsbought buyvolume bought purchased purchases buys buy 买入数量""",
        "sold": """sellquantity sellqty quantitysold qtysold soldquantity soldqty
            sharessold unitssold sellvolume sold sales sells sell 卖出数量""",
        "buy_price": "buyprice buyrate buyavgprice avgbuyprice purchaseprice 买入均价",
        "sell_price": "sellprice sellrate sellavgprice avgsellprice saleprice 卖出均价",
        "side": """side buysell buyorsell bs direction action dealtype tradetype transactiontype
            transcode type 买卖方向 买卖标志 操作""",
        "price": """price tradeprice executionprice execprice fillprice lastpx avgprice
            averageprice tradepricewghtavgprice tprice kurs 成交价格 成交均价 成交价""",
        "id": "executionid execid fillid tradeid transactionid id 成交编号",
        "original_id": """originalid origid execrefid origexecid originalexecid originalexecutionid
            origtradeid originaltradeid origtransactionid originaltransactionid tradereportrefid
            cancelledtradeid canceledtradeid correctedtradeid 原成交编号""",
        "status": """status tradestatus orderstatus state cancelled canceled iscancelled 状态
            ordstatus exectype executiontype remarks""",
        **_OPTION,
    },
    "accounts": {
        "account": f"{_ACCOUNT.replace(' portfolio ', ' ')} {_INSTRUMENT} id portfolio",
        "name": f"name {_ACCOUNT_NAME} 名称 基金名称 基金简称",
        "affiliation": "affiliation company managementcompany fundfamily family owner"
        " 基金公司 管理人",
        "passive": "passive ispassive indextracker tracker indexfund",
        "portfolio": "portfolio",
    },
    "instruments": {
        "instrument": _INSTRUMENT + " id",
        "name": "name instrumentname securityname companyname company security 名称 股票名称",
        "sector": "sector gicssector industry 行业 所属行业",
    },
}
ROLES = {kind: {role: each.split() for role, each in _NAMES[kind].items()} for kind in _NAMES}
TIME_NAMES = _TIME.split()
VALUE_ROLE: dict[Kind, str] = {
    "returns": "return",
    "prices": "price",
    "holdings": "weight",
    "trades": "quantity",
}
# Beside one of these, a closing price is a field of one series, not one account among many.
QUOTE_FIELDS = frozenset(
    {"open", "high", "low", "volume", "vol", "erster", "hoch", "tief", "volumen"}
    | {"开盘", "最高", "最低", "成交量", "开盘价", "最高价", "最低价"}
)
_KNOWN = frozenset(name for roles in ROLES.values() for names in roles.values() for name in names)


@lru_cache(maxsize=4096)
def plain(header: str) -> str:
    """Without case, spaces, punctuation or a unit: `Weight (%)` is `weight`."""
    text = unicodedata.normalize("NFKC", header).casefold()
    return re.sub(r"(?<=.)[(\[].*[)\]]|\bin %|[\W_]", "", text)


def is_known(header: str) -> bool:
    return plain(header) in _KNOWN


def says_percent(header: str) -> bool:
    """`pct_change` is left out: pandas writes fractions under it."""
    return bool(re.search(r"[%\uff05]|per ?cent", header, re.IGNORECASE))


def find_roles(header: Sequence[str], kind: Kind, chosen: Chosen) -> Found:
    """For each role, the columns that bear its best name. The user's choice comes first.

    A role for which the user chose an empty header has no column.
    """
    by_name: dict[str, list[int]] = {}
    for column, cell in enumerate(header):
        if cell and not cell.isdecimal():
            by_name.setdefault(plain(cell), []).append(column)
    roles = ROLES[kind]
    found = {role: match_header(header, chosen[role]) for role in roles if chosen.get(role)}
    found = {role: columns for role, columns in found.items() if columns}
    for role, names in roles.items():
        taken = {column for columns in found.values() for column in columns}
        free = (
            [at for at in by_name[name] if at not in taken] for name in names if name in by_name
        )
        wanted = role not in found and chosen.get(role) != ""
        if wanted and (columns := next(filter(None, free), None)):
            found[role] = columns
    return found


def match_header(header: Sequence[str], name: str) -> list[int]:
    exact = [column for column, cell in enumerate(header) if cell.strip() == name.strip()]
    return exact or [at for at, cell in enumerate(header) if _loose(cell) == _loose(name)]


def _loose(header: str) -> str:
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", header).casefold())
